//! `gradgram devices`.

use gradgram::{Adapter, Engine, Result};

use crate::report::say;

pub fn run() -> Result<()> {
    say!("cpu        {}", Engine::describe_cpu())?;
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
