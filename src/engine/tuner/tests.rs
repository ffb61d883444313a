//! What the public interface cannot stage: a variant that is wrong, and a job that is long enough to tune unasked.

use std::sync::Arc;

use super::trials::tune;
use crate::device::gpu::variants::{Kernel, Variant};
use crate::engine::gpu::cache::Cache;
use crate::engine::gpu::slot::GpuSlot;
use crate::engine::gpu::tuning::{Speeds, Trial, Tuning, ranked};
use crate::lock::lock;
use crate::{Backend, Engine};

fn trial(name: &str, seconds: Option<f64>, error: Option<f64>) -> Trial {
    let variant = Variant::named(name).unwrap();
    Trial {
        kernel: variant.kernel,
        name: name.into(),
        matrix_units: variant.has_matrix_units(),
        seconds,
        error,
        chosen: false,
    }
}

/// The three fastest of the Gram kernel are wrong, gave NaN, and did not compile.
fn tuning(adapter: &str) -> Tuning {
    let variants = vec![
        trial("gram-128x64", Some(1.0), Some(2e-5)),
        trial("gram-128x128", Some(2.0), None),
        trial("gram-units8-32x32", None, None),
        trial("gram-64x64", Some(4.0), Some(1e-7)),
        trial("dense-32x64", Some(3.0), Some(1e-7)),
    ];
    let speeds = Speeds { gpu_rate: 1e12, gpu_f32_rate: 1e12, ..Speeds::GUESS };
    Tuning { adapter: adapter.into(), hardware: true, variants, speeds }
}

fn cache_in(folder: &tempfile::TempDir) -> Cache {
    Cache(Some(folder.path().join("gradgram").join("tuning.json")))
}

fn slot_with(cache: &Cache) -> GpuSlot {
    let mut slot = GpuSlot::default();
    (slot.cache, slot.may_tune, slot.largest_buffer) = (cache.clone(), true.into(), usize::MAX);
    slot
}

fn engine_with(cache: &Cache) -> Engine {
    let gpu = Arc::new(slot_with(cache).require().unwrap());
    Engine { backend: Backend::Gpu, gpu, ..Engine::new(Backend::Cpu).unwrap() }
}

#[test]
fn only_variants_that_passed_are_ranked() {
    assert_eq!(Vec::from_iter(ranked(&tuning("").variants).iter().map(|own| own.name)), ["dense-32x64", "gram-64x64"]);
}

#[test]
fn the_cache_keeps_each_adapter_s_latest_and_ignores_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, [first, second]) = (cache_in(&folder), ["first", "second"].map(tuning));
    assert_eq!(slot_with(&cache).speeds(), Speeds::GUESS);
    [&first, &second, &first].into_iter().for_each(|tuning| cache.keep(tuning).unwrap());
    assert_eq!(cache.tunings(), [first.clone(), second]);
    assert_eq!(slot_with(&cache).speeds(), first.speeds);

    let path = cache.0.as_ref().unwrap();
    let text = std::fs::read_to_string(path).unwrap();
    let other_version = text.replace(env!("CARGO_PKG_VERSION"), "0.0.0");
    for damaged in
        [&text[..text.len() / 2], "", "[3]", &other_version, &text.replace("\"gpu_rate\": ", "\"gpu_rate\": -")]
    {
        std::fs::write(path, damaged).unwrap();
        assert_eq!(cache.tunings(), []);
        cache.keep(&first).unwrap();
        assert_eq!(cache.tunings(), std::slice::from_ref(&first));
    }
}

#[test]
#[ignore = "needs a GPU adapter; run it with --include-ignored"]
fn a_variant_that_failed_its_check_is_never_used() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(&folder);
    cache.keep(&tuning(&crate::Adapter::all()[0].identity())).unwrap();
    let engine = engine_with(&cache);
    assert_eq!(lock(engine.gpu.get().unwrap()).gpu.choice.gram.name, "gram-64x64");
    let refusal = engine.with_variant(Variant::named("gram-128x64").unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("failed its check"), "{refusal}");
}

#[test]
#[ignore = "needs a GPU adapter; run it with --include-ignored"]
fn tuning_unasked_is_done_once_and_tries_only_trusted_variants() {
    let folder = tempfile::tempdir().unwrap();
    let cache = cache_in(&folder);
    let dispatches_to_tune = |engine: Engine| {
        engine.tune_unasked(engine.gpu.get().unwrap());
        engine.gpu_work().unwrap().dispatches
    };
    let mut forbidden = slot_with(&cache);
    forbidden.may_tune = false.into();
    assert_eq!(dispatches_to_tune(Engine { gpu: forbidden.require().unwrap().into(), ..engine_with(&cache) }), 0);
    assert!(dispatches_to_tune(engine_with(&cache)) > 0);
    assert_eq!(dispatches_to_tune(engine_with(&cache)), 0);
    assert_eq!(cache.tunings()[0].variants.len(), crate::Adapter::all()[0].trusted_variants().len());
}

/// Of the two on matrix units, one at least is wrong for the adapter's subgroups, or cannot be compiled for it.
#[test]
#[ignore = "needs a GPU adapter; run it with --include-ignored"]
fn a_variant_that_cannot_work_fails_its_check_and_spoils_nothing() {
    let engine = engine_with(&Cache(None));
    let open = lock(engine.gpu.get().unwrap()).clone();
    let names = ["gram-units8-64x64", "gram-units8-32x32", "gram-64x64", "dense-32x64"];
    let trials = tune(&engine, &open, &names.map(|name| Variant::named(name).unwrap())).unwrap().variants;
    let (failed, passed): (Vec<_>, Vec<_>) = trials.iter().partition(|trial| !trial.has_passed());
    assert!(!failed.is_empty() && failed.iter().all(|trial| trial.matrix_units && !trial.chosen), "{trials:?}");
    assert!(passed.iter().any(|trial| trial.kernel == Kernel::Gram && trial.chosen), "{trials:?}");
}
