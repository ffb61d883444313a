//! Runs the property tests, and the cases that strain a kernel, on each variant that the adapter has.

use std::cell::RefCell;

use gradgram::{Adapter, Backend, Engine, Kernel, Variant};
use libtest_mimic::Trial;

use crate::Test;

const OF_GRAM: &[&str] = &[
    "kernels_match_the_reference",
    "surveys_match_the_dense_matrix",
    "interference_gradient_matches_the_reference",
    "a_set_against_itself_is_exactly_symmetric",
    "reductions_longer_than_65535",
    "long_positive_factors_hold_five_digits",
];

const OF_DENSE: &[&str] = &[
    "kernels_match_the_reference",
    "outputs_and_gradients_match_the_reference",
    "squared_error_matches_the_reference",
    "a_batch_longer_than_65535",
    "reductions_longer_than_65535",
];

thread_local! {
    /// The variant that this thread's test is about, and the engines that the test has made.
    static UNDER_TEST: RefCell<Option<(&'static Variant, Vec<Engine>)>> = const { RefCell::new(None) };
}

pub fn is_under_test() -> bool {
    UNDER_TEST.with_borrow(Option::is_some)
}

/// The engine, with the variant that is under test if there is one.
pub fn under_test(engine: Engine) -> Engine {
    UNDER_TEST.with_borrow_mut(|own| {
        let Some((variant, made)) = own else { return engine };
        made.push(engine.with_variant(variant).unwrap());
        made[made.len() - 1].clone()
    })
}

pub fn trials(adapter: Option<&Adapter>, tests: &[Test]) -> Vec<Trial> {
    let (variants, mut trials) = (adapter.map(Adapter::variants).unwrap_or_default(), Vec::new());
    for &variant in &variants {
        for &name in if variant.kernel == Kernel::Gram { OF_GRAM } else { OF_DENSE } {
            let (_, test) = *tests.iter().find(|test| test.0 == name).expect("the lists name only tests");
            trials.push(Trial::test(format!("gpu::{}::{name}", variant.name), move || {
                UNDER_TEST.set(Some((variant, Vec::new())));
                let outcome = std::panic::catch_unwind(|| test(Backend::Gpu));
                let (_, engines) = UNDER_TEST.take().unwrap();
                outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                let has_run = |engine: &Engine| engine.gpu_work().unwrap().variants.contains(variant.name);
                assert!(engines.iter().any(has_run), "the variant never ran");
                Ok(())
            }));
        }
    }
    if !variants.iter().any(|variant| variant.has_matrix_units()) {
        let is_required = std::env::var_os("GRADGRAM_REQUIRE_MATRIX_UNITS").is_some();
        let missing = move || if is_required { Err("the adapter has no matrix units".into()) } else { Ok(()) };
        trials.push(
            Trial::test("gpu::gram-units", missing).with_ignored_flag(!is_required).with_kind("no matrix units found"),
        );
    }
    trials
}
