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

/// One letter, and where it starts along its line.
enum Letter {
    Outline(Glyph),
    /// From GNU Unifont, which has the scripts that the main face lacks.
    Bitmap(&'static unifont::Glyph, f32),
}

/// The side of a full-width bitmap, and its rows above the baseline.
const CELL: f32 = 16.0;
const CELL_ASCENT: f32 = 13.0;

/// The same text, with whatever would be invisible or a box spelled out.
pub(super) fn legible(text: &str) -> String {
    let spell = |letter: char| match letter {
        '\n' => "↵".into(),
        ' ' => letter.to_string(),
        _ if letter.is_control()
            || letter.is_whitespace()
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{feff}') =>
        {
            letter.escape_default().to_string()
        }
        _ if FACE.glyph_id(letter).0 == 0 && unifont::get_glyph(letter).is_none() => {
            letter.escape_unicode().to_string()
        }
        _ => letter.to_string(),
    };
    text.chars().map(spell).collect()
}

/// A line's letters on a baseline at 0, and its width.
fn set(text: &str, size: f32) -> (Vec<Letter>, f32) {
    let (face, mut width, mut letters) = (FACE.as_scaled(size), 0.0, Vec::new());
    for letter in legible(text).chars() {
        let id = face.glyph_id(letter);
        if let Some(bitmap) = unifont::get_glyph(letter).filter(|_| id.0 == 0) {
            letters.push(Letter::Bitmap(bitmap, width));
            width += bitmap.get_width() as f32 * dot(size);
            continue;
        }
        if let Some(Letter::Outline(last)) = letters.last() {
            width += face.kern(last.id, id);
        }
        letters.push(Letter::Outline(id.with_scale_and_position(size, point(width, 0.0))));
        width += face.h_advance(id);
    }
    (letters, width)
}

/// The pixels on a side of a bitmap's dot. It is whole, so that strokes stay sharp.
fn dot(size: f32) -> f32 {
    (size / CELL).round().max(1.0)
}

/// A line's width in pixels.
pub(super) fn width_of(text: &str, size: u32) -> u32 {
    set(text, size as f32).1.ceil() as u32
}

impl Letter {
    /// Visits each pixel that it inks, from the start of its line's baseline, with the share that it covers.
    fn ink(self, size: f32, mut visit: impl FnMut(i32, i32, f32)) {
        match self {
            Self::Outline(glyph) => {
                let Some(outline) = FACE.outline_glyph(glyph) else { return };
                let corner = outline.px_bounds().min;
                outline.draw(|x, y, coverage| visit(corner.x as i32 + x as i32, corner.y as i32 + y as i32, coverage));
            }
            Self::Bitmap(bitmap, left) => {
                let (dot, top) = (dot(size) as usize, (CELL_ASCENT * dot(size)) as i32);
                for y in 0..CELL as usize * dot {
                    for x in (0..bitmap.get_width() * dot).filter(|x| bitmap.get_pixel(x / dot, y / dot)) {
                        visit(left as i32 + x as i32, y as i32 - top, 1.0);
                    }
                }
            }
        }
    }
}

impl DrawingBackend for Canvas<'_> {
    type ErrorType = Fault;

    fn draw_text<Style: BackendTextStyle>(&mut self, text: &str, style: &Style, at: BackendCoord) -> Drawn {
        let size = style.size() as f32;
        let ((letters, width), anchor) = (set(text, size), style.anchor());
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
        for letter in letters {
            letter.ink(size, |x, y, coverage| {
                let (x, y) = style.transform().transform(left.round() as i32 + x, baseline.round() as i32 + y);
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
        Ok((width_of(text, style.size() as u32), style.size() as u32))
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
