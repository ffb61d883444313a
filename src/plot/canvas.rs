//! A bitmap that sets its own text. That of `plotters` drops each letter's side bearing, so its
//! words are unevenly spaced.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, ScaleFont, point};
use plotters::prelude::BitMapBackend;
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind};

static FACE: LazyLock<FontRef> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the bundled font is valid"));

pub(super) type Fault = <BitMapBackend<'static> as DrawingBackend>::ErrorType;
type Drawn<T = ()> = Result<T, DrawingErrorKind<Fault>>;

pub(super) struct Canvas<'a>(pub BitMapBackend<'a>);

/// A line's letters on a baseline at 0, and its width.
fn set(text: &str, size: f32) -> (Vec<Glyph>, f32) {
    let (face, mut width, mut glyphs) = (FACE.as_scaled(size), 0.0, Vec::<Glyph>::new());
    for id in text.chars().map(|letter| face.glyph_id(letter)) {
        width += glyphs.last().map_or(0.0, |last| face.kern(last.id, id));
        glyphs.push(id.with_scale_and_position(size, point(width, 0.0)));
        width += face.h_advance(id);
    }
    (glyphs, width)
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Fault;

    fn draw_text<Style: BackendTextStyle>(&mut self, text: &str, style: &Style, at: BackendCoord) -> Drawn {
        let size = style.size() as f32;
        let ((glyphs, width), anchor) = (set(text, size), style.anchor());
        let left = match anchor.h_pos {
            HPos::Left => 0.0,
            HPos::Center => -0.5 * width,
            HPos::Right => -width,
        };
        let baseline = match anchor.v_pos {
            VPos::Top => 0.8 * size,
            VPos::Center => 0.3 * size,
            VPos::Bottom => -0.2 * size,
        };
        let mut drawn = Ok(());
        for outline in glyphs.into_iter().filter_map(|glyph| FACE.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min + point(left.round(), baseline.round());
            outline.draw(|x, y, coverage| {
                let (x, y) = style.transform().transform(corner.x as i32 + x as i32, corner.y as i32 + y as i32);
                if drawn.is_ok() {
                    drawn = self.0.draw_pixel(
                        (at.0 + x, at.1 + y),
                        BackendColor { alpha: coverage.min(1.0).into(), ..style.color() },
                    );
                }
            });
        }
        drawn
    }

    fn estimate_text_size<Style: BackendTextStyle>(&self, text: &str, style: &Style) -> Drawn<(u32, u32)> {
        Ok((set(text, style.size() as f32).1.ceil() as u32, style.size() as u32))
    }

    fn get_size(&self) -> (u32, u32) {
        self.0.get_size()
    }

    fn ensure_prepared(&mut self) -> Drawn {
        self.0.ensure_prepared()
    }

    fn present(&mut self) -> Drawn {
        self.0.present()
    }

    fn draw_pixel(&mut self, at: BackendCoord, colour: BackendColor) -> Drawn {
        self.0.draw_pixel(at, colour)
    }

    fn draw_rect<Style: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &Style,
        fill: bool,
    ) -> Drawn {
        self.0.draw_rect(from, to, style, fill)
    }

    fn blit_bitmap(&mut self, at: BackendCoord, size: (u32, u32), pixels: &[u8]) -> Drawn {
        self.0.blit_bitmap(at, size, pixels)
    }
}
