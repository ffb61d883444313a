//! The shaders' sources, and their pipelines, each compiled when it is first used.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, LazyLock, Mutex};

use pollster::block_on;
use wgpu::ErrorFilter;

use super::variants::{Kernel, VARIANTS, Variant};
use crate::lock::lock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shader {
    Transpose,
    Pick,
    Elementwise,
    Reduce,
    Contract,
    Lookup,
    Sums,
    Rank,
    Density,
    Average,
    GramBackward,
    Gram(&'static Variant),
    Dense(&'static Variant),
    Outer(&'static Variant),
}

macro_rules! source {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../shaders/", $file, ".wgsl"))),+) };
}

impl Shader {
    /// Those that make up a variant.
    pub fn of(variant: &'static Variant) -> Vec<Self> {
        match variant.kernel {
            Kernel::Gram => vec![Self::Gram(variant)],
            Kernel::Dense => vec![Self::Dense(variant), Self::Outer(variant)],
        }
    }

    pub fn variant(self) -> Option<&'static Variant> {
        match self {
            Self::Gram(variant) | Self::Dense(variant) | Self::Outer(variant) => Some(variant),
            _ => None,
        }
    }

    /// Its name, its number of buffers, and its own WGSL.
    fn parts(self) -> (&'static str, u32, &'static str) {
        match self {
            Self::Transpose => ("transpose", 2, source!("transpose")),
            Self::Pick => ("pick", 3, source!("pick")),
            Self::Elementwise => ("elementwise", 5, source!("step", "functions", "chain", "elementwise")),
            Self::Reduce => ("reduce", 5, source!("step", "reduce")),
            Self::Contract => ("contract", 5, source!("step", "contract")),
            Self::Lookup => ("lookup", 5, source!("step", "lookup")),
            Self::Sums => ("sums", 3, source!("gather", "sums")),
            Self::Rank => ("rank", 3, source!("gather", "rank")),
            Self::Density => ("density", 3, source!("gather", "density")),
            Self::Average => ("average", 5, source!("average")),
            Self::GramBackward => ("gram_backward", 5, source!("gram_backward")),
            Self::Gram(_) => ("gram", 6, source!("gram")),
            Self::Dense(_) => ("dense", 5, source!("step", "functions", "chain", "dense")),
            Self::Outer(_) => ("outer", 3, source!("outer")),
        }
    }

    fn source(self) -> String {
        self.variant().map_or_else(String::new, Variant::source) + self.parts().2
    }
}

/// The shaders of all the variants.
fn varied() -> impl Iterator<Item = Shader> {
    VARIANTS.iter().flat_map(Shader::of)
}

/// A number that changes with any variant's source, and so outdates its measurements.
pub(crate) fn fingerprint() -> u64 {
    static HASH: LazyLock<u64> = LazyLock::new(|| {
        BuildHasherDefault::<DefaultHasher>::new().hash_one(Vec::from_iter(varied().map(Shader::source)))
    });
    *HASH
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// The most bytes in a shader's `Job`.
const JOB_BYTES: u32 = 64;

/// The names of a shader and of its variant.
type Names = (&'static str, Option<&'static str>);

#[derive(Debug, Default)]
pub(super) struct Pipelines(Mutex<BTreeMap<Names, Arc<Pipeline>>>);

impl Pipelines {
    /// An error has the compiler's message, and leaves the device in working order.
    pub fn get(&self, device: &wgpu::Device, shader: Shader) -> Result<Arc<Pipeline>, String> {
        let (key, mut known) = ((shader.parts().0, shader.variant().map(|variant| variant.name)), lock(&self.0));
        if let Some(pipeline) = known.get(&key) {
            return Ok(pipeline.clone());
        }
        let outer = device.push_error_scope(ErrorFilter::Validation);
        let inner = device.push_error_scope(ErrorFilter::Internal);
        let pipeline = compile(device, shader);
        match block_on(inner.pop()).or(block_on(outer.pop())) {
            Some(error) => Err(error.to_string()),
            None => Ok(known.entry(key).or_insert(pipeline.into()).clone()),
        }
    }
}

/// Every shader takes its `Job` as immediates, and its buffers in order. It writes the last one and reads the others.
fn compile(device: &wgpu::Device, shader: Shader) -> Pipeline {
    let (name, buffers, _) = shader.parts();
    let label = Some(name);
    let entry = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: binding + 1 < buffers },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = (0..buffers).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: JOB_BYTES,
    });

    // CI sets this for a second run, so that the shaders are also tested as they are released.
    let checks = if cfg!(debug_assertions) && std::env::var_os("GRADGRAM_UNCHECKED_SHADERS").is_none() {
        wgpu::ShaderRuntimeChecks::checked()
    } else {
        wgpu::ShaderRuntimeChecks::unchecked()
    };
    let source = wgpu::ShaderSource::Wgsl(shader.source().into());
    // SAFETY: the shaders are our own. Their loops count up to given bounds, and their
    // indices come from the buffers' sizes and from lists that the host made to fit them,
    // never from the data. Tests run them checked.
    let module = unsafe { device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: None,
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Pipeline { pipeline, layout }
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::Shader::{self, *};
    use crate::device::gpu::kernels::jobs::FIELDS;
    use crate::device::gpu::limits::{LEAST_THREADS, LEAST_WORKGROUP_BYTES};
    use crate::device::gpu::variants::{Choice, VARIANTS, Variant};

    fn every_shader() -> Vec<Shader> {
        let fixed =
            [Transpose, Pick, Elementwise, Reduce, Contract, Lookup, Sums, Rank, Density, Average, GramBackward];
        fixed.into_iter().chain(super::varied()).collect()
    }

    fn parse(shader: Shader) -> naga::Module {
        let source = shader.source();
        naga::front::wgsl::parse_str(&source).unwrap_or_else(|error| panic!("{}", error.emit_to_string(&source)))
    }

    #[test]
    fn f32_shaders_translate_to_metal_and_hlsl_and_8_by_8_matrix_units_to_metal() {
        for shader in every_shader() {
            let (module, units) = (parse(shader), shader.variant().and_then(|variant| variant.units));
            let capabilities = if units.is_some() { Capabilities::all() } else { Capabilities::IMMEDIATES };
            let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
            if units.is_none_or(|units| units.size == 8) {
                let version = if units.is_some() { (2, 3) } else { (2, 0) };
                let metal = msl::Options { lang_version: version, ..Default::default() };
                let (source, translated) = msl::write_string(&module, &info, &metal, &Default::default()).unwrap();
                assert!(source.contains("kernel void") && translated.entry_point_names[0].is_ok(), "{shader:?}");
                assert_eq!(source.contains("simdgroup_multiply_accumulate"), units.is_some(), "{shader:?}");
            }
            if units.is_none() {
                let (mut source, pipeline) = (String::new(), Default::default());
                let direct = hlsl::Options { immediates_target: Some(Default::default()), ..Default::default() };
                let written = hlsl::Writer::new(&mut source, &direct, &pipeline).write(&module, &info, None).unwrap();
                assert!(source.contains("[numthreads(") && written.entry_point_names[0].is_ok(), "{shader:?}");
            }
        }
    }

    #[test]
    fn the_host_knows_each_shader_s_arguments_and_needs() {
        for shader in every_shader() {
            let module = parse(shader);
            let is_shared =
                |own: &naga::Type| ["Job", "Step", "Piece", "Sum"].contains(&own.name.as_deref().unwrap_or_default());
            for (_, own) in module.types.iter().filter(|(_, own)| is_shared(own)) {
                let naga::TypeInner::Struct { members, .. } = &own.inner else { continue };
                let fields: Vec<_> = members.iter().filter_map(|member| member.name.as_deref()).collect();
                assert!(FIELDS.contains(&&fields[..]), "no struct has the fields {fields:?} of {shader:?}");
            }

            let globals = || module.global_variables.iter().map(|(_, global)| global);
            assert_eq!(globals().filter(|global| global.binding.is_some()).count() as u32, shader.parts().1);
            let shared = globals().filter(|global| global.space == naga::AddressSpace::WorkGroup);
            let bytes: u32 = shared.map(|global| module.types[global.ty].inner.size(module.to_ctx())).sum();
            let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
            match shader.variant() {
                Some(own) => assert_eq!((own.workgroup_bytes(), own.threads()), (bytes as usize, threads as usize)),
                None => assert!(bytes <= LEAST_WORKGROUP_BYTES && threads <= LEAST_THREADS, "{shader:?}"),
            }
        }
    }

    #[test]
    fn each_kernel_has_a_variant_within_the_least_limits() {
        let fits = |own: &&Variant| {
            own.workgroup_bytes() <= LEAST_WORKGROUP_BYTES as usize && own.threads() <= LEAST_THREADS as usize
        };
        assert!(Choice::first_of(&Vec::from_iter(VARIANTS.iter().filter(fits))).is_some());
    }
}
