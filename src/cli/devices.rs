//! `gradgram devices`.

use super::output::report::say;
use crate::device::cpu::Cpu;
use crate::{Adapter, Result};

pub fn run() -> Result<()> {
    say!("cpu        {}", Cpu::describe())?;
    let adapters = Adapter::all();
    for (index, adapter) in adapters.iter().enumerate() {
        let role = match (index, adapter.is_hardware()) {
            (0, true) => "used by --backend gpu, and by auto for large jobs",
            (0, false) => "used by --backend gpu, but never by auto",
            _ => "set WGPU_ADAPTER_NAME to use it",
        };
        say!("gpu        {adapter}: {role}")?;
    }
    if adapters.is_empty() {
        say!("gpu        none found; a Vulkan, Metal or DirectX 12 driver is needed")?;
    }
    Ok(say!("reference  float64 on the CPU")?)
}
