//! Finding the machine's graphics adapters.

use std::fmt;

use pollster::block_on;
use wgpu::{CooperativeScalarType as Scalar, DeviceType, Features};

use super::limits::{LEAST_THREADS, LEAST_WORKGROUP_BYTES};
use super::variants::{Choice, Units, VARIANTS, Variant};

/// What a variant on matrix units needs.
const MATRIX_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP)
    .union(Features::SUBGROUP_BARRIER);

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
            adapter.features().contains(Features::IMMEDIATES)
                && adapter.limits().max_compute_invocations_per_workgroup >= LEAST_THREADS
                && adapter.limits().max_compute_workgroup_storage_size >= LEAST_WORKGROUP_BYTES
                && adapter.get_info().name.to_lowercase().contains(&wanted)
        };
        let mut adapters: Vec<_> = found.into_iter().filter(usable).map(Self).collect();
        adapters.sort_by_key(|adapter| {
            (!adapter.is_hardware(), adapter.0.get_info().device_type != DeviceType::DiscreteGpu)
        });
        adapters
    }

    /// False for one that the CPU imitates, such as lavapipe. Those are correct, but slow.
    pub fn is_hardware(&self) -> bool {
        self.0.get_info().device_type != DeviceType::Cpu
    }

    /// The variants of the kernels that it can run.
    pub fn variants(&self) -> Vec<&'static Variant> {
        let limits = self.0.limits();
        let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        let fits = |variant: &&Variant| {
            variant.threads() <= threads as usize
                && variant.workgroup_bytes() <= limits.max_compute_workgroup_storage_size as usize
                && variant.units.is_none_or(|units| self.has(units))
        };
        VARIANTS.iter().filter(fits).collect()
    }

    /// Those that may run without a user's asking. Matrix units are not among them until they have passed on hardware.
    pub(crate) fn trusted_variants(&self) -> Vec<&'static Variant> {
        self.variants().into_iter().filter(|variant| !variant.has_matrix_units()).collect()
    }

    pub(crate) fn untuned_choice(&self) -> Choice {
        Choice::first_of(&self.trusted_variants()).expect("each kernel has a variant that fits anywhere")
    }

    /// A low guess at the multiply-adds that it does in a second.
    pub(crate) fn least_rate(&self) -> f64 {
        match self.0.get_info().device_type {
            DeviceType::DiscreteGpu => 1e12,
            DeviceType::Cpu => 4e9,
            _ => 1e11,
        }
    }

    /// Its name and its driver's version. Another driver may compile other code.
    pub(crate) fn identity(&self) -> String {
        let info = self.0.get_info();
        format!("{self}; {} {}", info.driver, info.driver_info)
    }

    /// The features to open it with.
    pub(super) fn features(&self) -> Features {
        let has_units = self.variants().iter().any(|variant| variant.has_matrix_units());
        Features::IMMEDIATES | if has_units { MATRIX_FEATURES } else { Features::empty() }
    }

    /// Where the driver picks the size of a subgroup from a range, only a check shows which it is.
    fn has(&self, Units { size, lanes }: Units) -> bool {
        let (info, offered) = (self.0.get_info(), self.0.cooperative_matrix_properties());
        let is_wanted = |own: &wgpu::CooperativeMatrixProperties| {
            [own.m_size, own.n_size, own.k_size] == [size; 3]
                && (own.ab_type, own.cr_type) == (Scalar::F16, Scalar::F32)
        };
        self.0.features().contains(MATRIX_FEATURES)
            && (info.subgroup_min_size..=info.subgroup_max_size).contains(&lanes)
            && offered.iter().any(is_wanted)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.0.get_info();
        write!(f, "{} ({:?}{})", info.name, info.backend, if self.is_hardware() { "" } else { ", software" })
    }
}
