//! The variants of the two kernels that take a GPU's time. Each is the same WGSL with other constants.

use std::fmt::Write;

use crate::error::{Result, invalid};

/// A kernel that has variants.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kernel {
    /// The cosines between points' gradients.
    Gram,
    /// A dense layer's forward pass, its backward pass and its weights' gradient.
    Dense,
}

/// One way to run a kernel. product.wgsl explains its constants.
#[derive(Debug, PartialEq)]
pub struct Variant {
    /// As `GRADGRAM_VARIANT` takes it.
    pub name: &'static str,
    /// The kernel that it is a variant of.
    pub kernel: Kernel,
    /// The height and the width of a workgroup's tile.
    pub(super) tile: [usize; 2],
    /// A thread's squares, down and across.
    squares: [usize; 2],
    depth: usize,
    stages: usize,
    pub(super) units: Option<Units>,
}

/// Matrix units that multiply `size` × `size` halves, in subgroups of so many `lanes`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Units {
    pub size: u32,
    pub lanes: u32,
}

const fn fma(
    name: &'static str,
    kernel: Kernel,
    tile: [usize; 2],
    squares: [usize; 2],
    depth: usize,
    stages: usize,
) -> Variant {
    Variant { name, kernel, tile, squares, depth, stages, units: None }
}

const fn on_units(size: u32, lanes: u32, shape: Variant) -> Variant {
    Variant { units: Some(Units { size, lanes }), ..shape }
}

/// An untuned GPU takes each kernel's first in f32 that fits it. The last of those fits WebGPU's least limits.
pub(crate) static VARIANTS: &[Variant] = &[
    fma("gram-128x64", Kernel::Gram, [128, 64], [2, 1], 16, 2),
    fma("gram-128x128", Kernel::Gram, [128, 128], [2, 2], 8, 2),
    fma("gram-64x64", Kernel::Gram, [64, 64], [1, 1], 16, 1),
    on_units(16, 32, fma("gram-units16-128x64", Kernel::Gram, [128, 64], [2, 1], 32, 1)),
    on_units(16, 64, fma("gram-units16-wave64", Kernel::Gram, [128, 64], [2, 1], 16, 1)),
    on_units(8, 32, fma("gram-units8-64x64", Kernel::Gram, [64, 64], [2, 1], 16, 2)),
    on_units(8, 8, fma("gram-units8-32x32", Kernel::Gram, [32, 32], [2, 1], 16, 1)),
    fma("dense-64x128", Kernel::Dense, [64, 128], [1, 2], 16, 2),
    fma("dense-128x128", Kernel::Dense, [128, 128], [2, 2], 8, 2),
    fma("dense-32x64", Kernel::Dense, [32, 64], [1, 1], 16, 2),
];

impl Variant {
    /// The variant of this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        VARIANTS.iter().find(|variant| variant.name == name).ok_or_else(|| {
            let names = Vec::from_iter(VARIANTS.iter().map(|variant| variant.name)).join(", ");
            invalid!("no kernel has a variant named {name:?}; the variants are {names}")
        })
    }

    /// Whether it runs on matrix units, and not in f32.
    pub fn has_matrix_units(&self) -> bool {
        self.units.is_some()
    }

    pub(super) fn threads(&self) -> usize {
        self.tile[0] * self.tile[1] / (16 * self.squares[0] * self.squares[1])
    }

    /// The workgroup memory that its shader declares.
    pub(super) fn workgroup_bytes(&self) -> usize {
        let (row, rows) = (self.tile[0] + self.tile[1], self.stages * self.depth);
        match self.units {
            None => 4 * rows * (row + 4),
            Some(Units { size, lanes }) => {
                let band = (16 * lanes / size).min(32) as usize;
                4 * rows * (row + 8) + 4 * 16 * self.threads() / band * (band + 4)
            }
        }
    }

    /// The WGSL that goes in front of a kernel: the constants, the tiled product and its arithmetic.
    pub(super) fn source(&self) -> String {
        let Self { tile: [height, width], squares: [down, across], depth, stages, .. } = self;
        let mut source = String::new();
        if let Some(Units { size, lanes }) = self.units {
            let matrix = format!("coop_mat{size}x{size}");
            _ = write!(
                source,
                "enable f16; enable wgpu_cooperative_matrix; const UNIT = {size}u; const LANES = {lanes}u;"
            );
            _ = write!(
                source,
                "alias Left = {matrix}<f16, A>; alias Right = {matrix}<f16, B>; alias Sums = {matrix}<f32, C>;"
            );
        }
        _ = write!(
            source,
            "const HEIGHT = {height}u; const WIDTH = {width}u; const DOWN = {down}u; const ACROSS = {across}u;"
        );
        _ = writeln!(source, "const DEPTH = {depth}u; const STAGES = {stages}u;");
        let arithmetic = match self.units {
            Some(_) => include_str!("../../../shaders/matrix_units.wgsl"),
            None => include_str!("../../../shaders/fma.wgsl"),
        };
        source + include_str!("../../../shaders/product.wgsl") + arithmetic
    }
}

/// The variants that a GPU's jobs run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Choice {
    pub gram: &'static Variant,
    /// For the products that need the whole range of f32. It is `gram`, unless that has matrix units.
    pub gram_in_f32: &'static Variant,
    pub dense: &'static Variant,
}

impl Choice {
    /// Each kernel's first in the list, or `None` if a kernel has none in f32.
    pub fn first_of(variants: &[&'static Variant]) -> Option<Self> {
        let of = |kernel| variants.iter().copied().filter(move |variant| variant.kernel == kernel);
        Some(Self {
            gram: of(Kernel::Gram).next()?,
            gram_in_f32: of(Kernel::Gram).find(|variant| !variant.has_matrix_units())?,
            dense: of(Kernel::Dense).next()?,
        })
    }

    /// The same, but for this variant's kernel.
    pub fn with(self, variant: &'static Variant) -> Self {
        Self::first_of(&[variant, self.gram, self.gram_in_f32, self.dense]).expect("each kernel had a variant already")
    }
}
