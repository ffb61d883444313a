//! Finding the machine's graphics adapters.

use std::fmt;

use pollster::block_on;

/// A graphics adapter that wgpu can reach.
#[derive(Clone, Debug)]
pub struct Adapter(pub(super) wgpu::Adapter);

impl Adapter {
    /// Every adapter that can run the shaders, the best first. `WGPU_BACKEND` and
    /// `WGPU_ADAPTER_NAME` narrow the choice, as in other wgpu programs.
    pub fn all() -> Vec<Self> {
        let flags = wgpu::InstanceFlags::empty();
        let descriptor =
            wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() }.with_env();
        let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default().to_lowercase();
        let found = block_on(wgpu::Instance::new(descriptor).enumerate_adapters(wgpu::Backends::all()));
        let usable = |adapter: &wgpu::Adapter| {
            adapter.features().contains(wgpu::Features::IMMEDIATES)
                && adapter.limits().max_compute_workgroup_storage_size >= super::shaders::WORKGROUP_BYTES
                && adapter.get_info().name.to_lowercase().contains(&wanted)
        };
        let mut adapters: Vec<_> = found.into_iter().filter(usable).map(Self).collect();
        adapters.sort_by_key(|adapter| {
            (!adapter.is_hardware(), adapter.0.get_info().device_type != wgpu::DeviceType::DiscreteGpu)
        });
        adapters
    }

    /// False for one that the CPU imitates, such as lavapipe. Those are correct, but slow.
    pub fn is_hardware(&self) -> bool {
        self.0.get_info().device_type != wgpu::DeviceType::Cpu
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.0.get_info();
        write!(f, "{} ({:?}{})", info.name, info.backend, if self.is_hardware() { "" } else { ", software" })
    }
}
