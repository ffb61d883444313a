//! The shaders' sources, and their pipelines, each compiled when it is first used.

use std::sync::OnceLock;

/// The most workgroup memory that a shader takes. That is over the 16 KB that every adapter has.
pub(super) const WORKGROUP_BYTES: u32 = 24 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shader {
    Transpose,
    Pick,
    Dense,
    Elementwise,
    Reduce,
    Gram,
    Sums,
    Outer,
    GramBackward,
    Rank,
    Density,
    Average,
}

macro_rules! source {
    ($($file:literal),+) => { concat!($(include_str!(concat!("../../../shaders/", $file, ".wgsl"))),+) };
}

impl Shader {
    const COUNT: usize = Self::Average as usize + 1;

    fn source(self) -> &'static str {
        match self {
            Self::Transpose => source!("transpose"),
            Self::Pick => source!("pick"),
            Self::Dense => source!("step", "dense"),
            Self::Elementwise => source!("step", "functions", "elementwise"),
            Self::Reduce => source!("step", "reduce"),
            Self::Gram => source!("gram"),
            Self::Sums => source!("sums"),
            Self::Outer => source!("outer"),
            Self::GramBackward => source!("gram_backward"),
            Self::Rank => source!("gather", "rank"),
            Self::Density => source!("gather", "density"),
            Self::Average => source!("average"),
        }
    }
}

#[derive(Debug)]
pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

#[derive(Debug, Default)]
pub(super) struct Pipelines([OnceLock<Pipeline>; Shader::COUNT]);

impl Pipelines {
    /// Every shader takes its `Job` as immediates, and its `buffers` in order. It writes the
    /// last one and reads the others.
    pub fn get(&self, device: &wgpu::Device, shader: Shader, buffers: usize, job_bytes: usize) -> &Pipeline {
        self.0[shader as usize].get_or_init(|| {
            let name = format!("{shader:?}");
            let label = Some(name.as_str());
            let entry = |binding| wgpu::BindGroupLayoutEntry {
                binding: binding as u32,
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
                immediate_size: job_bytes as u32,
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
            let module =
                unsafe { device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label, source }, checks) };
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
        })
    }
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::Shader::{self, *};

    #[test]
    fn every_shader_translates_to_metal_and_hlsl_within_the_least_limits() {
        let all: [Shader; Shader::COUNT] =
            [Transpose, Pick, Dense, Elementwise, Reduce, Gram, Sums, Outer, GramBackward, Rank, Density, Average];
        for shader in all {
            let module = naga::front::wgsl::parse_str(shader.source()).unwrap();
            let info = Validator::new(ValidationFlags::all(), Capabilities::IMMEDIATES).validate(&module).unwrap();
            let job = module.types.iter().find(|(_, own)| own.name.as_deref() == Some("Job")).unwrap().1;
            let naga::TypeInner::Struct { members, .. } = &job.inner else { panic!("{shader:?}") };
            let fields: Vec<_> = members.iter().filter_map(|member| member.name.as_deref()).collect();
            assert!(crate::device::gpu::jobs::FIELDS.contains(&&fields[..]), "no struct has the fields {fields:?}");

            let metal = msl::Options { lang_version: (2, 0), ..Default::default() };
            let (source, translated) = msl::write_string(&module, &info, &metal, &Default::default()).unwrap();
            assert!(source.contains("kernel void") && translated.entry_point_names[0].is_ok(), "{shader:?}");

            let (mut source, pipeline) = (String::new(), Default::default());
            let direct = hlsl::Options { immediates_target: Some(Default::default()), ..Default::default() };
            let written = hlsl::Writer::new(&mut source, &direct, &pipeline).write(&module, &info, None).unwrap();
            assert!(source.contains("[numthreads(") && written.entry_point_names[0].is_ok(), "{shader:?}");

            let shared =
                module.global_variables.iter().filter(|(_, global)| global.space == naga::AddressSpace::WorkGroup);
            let bytes: u32 = shared.map(|(_, global)| module.types[global.ty].inner.size(module.to_ctx())).sum();
            let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
            assert!(bytes <= super::WORKGROUP_BYTES && threads <= 256, "{shader:?}");
        }
    }
}
