//! `Resize`, to the nearest element or linearly, one axis at a time.

use std::iter::zip;

use super::fold::lengths;
use crate::error::{Result, ensure, invalid};
use crate::operators::call::Call;
use crate::operators::cells::Cells;
use crate::operators::lowering::Lowering;

impl Lowering<'_> {
    pub fn resize(&mut self, call: &Call, x: &Cells) -> Result<Cells> {
        let mode = call.text("mode").unwrap_or("nearest");
        let is_stretched = call.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch");
        let is_plain = is_stretched && !call.flag("antialias") && call.numbers("axes").is_none();
        ensure!(
            is_plain && matches!(mode, "nearest" | "linear"),
            "only plain nearest and linear resizing is supported"
        );
        ensure!(x.len() > 0, "its operand is empty");

        // For each axis, its new length and the ratio of that to the old.
        let targets: Vec<_> = match self.integers(call, "sizes", 3)? {
            Some(sizes) => zip(lengths(&sizes)?, &x.shape).map(|(new, &old)| (new, new as f64 / old as f64)).collect(),
            None => {
                let scales = self.all_fixed(call.operand(2)?).ok_or_else(|| invalid!("its scales must be constant"))?;
                zip(scales, &x.shape).map(|(scale, &old)| ((old as f32 * scale as f32) as usize, scale)).collect()
            }
        };
        ensure!(targets.len() == x.shape.len(), "it needs a size or a scale for each axis");

        let mut x = x.clone();
        for (axis, (new, scale)) in targets.into_iter().enumerate().filter(|(_, (_, scale))| *scale != 1.0) {
            let old = x.shape[axis];
            let places = (0..self.afford(&[new])?).map(|at| place(call, at as f64, [old, new], scale));
            let places = places.collect::<Result<Vec<_>>>()?;
            if mode == "nearest" {
                x = self.take(&x, axis, new, |at| nearest(call, places[at]))?;
                continue;
            }
            let mut terms = Vec::new();
            for (neighbour, share) in [(f64::floor as fn(_) -> _, (|t| 1.0 - t) as fn(f64) -> _), (f64::ceil, |t| t)] {
                let shape = [vec![new], vec![1; x.shape.len() - axis - 1]].concat();
                let shares = self.store(shape, Vec::from_iter(places.iter().map(|at| share(at.fract()))), false)?;
                let neighbours = self.take(&x, axis, new, |at| neighbour(places[at]) as usize)?;
                terms.push(self.compute(call, "Mul", &[neighbours, shares])?);
            }
            x = self.compute(call, "Add", &terms)?;
        }
        Ok(x)
    }
}

/// Where a position of the new axis lies on the old one.
fn place(call: &Call, at: f64, [old, new]: [usize; 2], scale: f64) -> Result<f64> {
    let place = match call.text("coordinate_transformation_mode").unwrap_or("half_pixel") {
        "asymmetric" => at / scale,
        "align_corners" | "pytorch_half_pixel" if new == 1 => 0.0,
        "align_corners" => at * (old - 1) as f64 / (new - 1) as f64,
        "half_pixel" | "pytorch_half_pixel" => (at + 0.5) / scale - 0.5,
        other => return Err(invalid!("the coordinates '{other}' are not supported")),
    };
    Ok(place.clamp(0.0, (old - 1) as f64))
}

/// Runtimes round in f32, where a scale such as 1.1 lands on whole numbers.
fn nearest(call: &Call, place: f64) -> usize {
    let place = place as f32;
    (match call.text("nearest_mode") {
        Some("floor") => place.floor(),
        Some("ceil") => place.ceil(),
        Some("round_prefer_ceil") => place.round(),
        _ => (place - 0.5).ceil(),
    }) as usize
}
