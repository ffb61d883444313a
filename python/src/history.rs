//! How autograd made a tensor. It is looked at in every call on a module, which is too often for Python.

use std::collections::HashSet;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

/// The identities of the kinds of step that autograd would go back through from `last`, and of the
/// instances of `parameter` that it would reach.
#[pyfunction]
pub fn history(last: Bound<PyAny>, parameter: &Bound<PyAny>) -> PyResult<Vec<usize>> {
    let py = last.py();
    // Every step is kept until the end, so that no other takes its address.
    let (mut steps, mut seen, mut identities) = (vec![last], HashSet::new(), Vec::new());
    while let Some(step) = steps.get(identities.len()).cloned() {
        let mut identity = step.get_type().as_ptr();
        if !step.is_none() && seen.insert(step.as_ptr()) {
            let earlier = step.getattr(intern!(py, "next_functions"))?.cast_into::<PyTuple>()?;
            for pair in &earlier {
                steps.push(pair.get_item(0)?);
            }
            if earlier.is_empty()
                && let Some(leaf) = step.getattr_opt(intern!(py, "variable"))?
                && leaf.is_instance(parameter)?
            {
                identity = leaf.as_ptr();
            }
        }
        identities.push(identity.addr());
    }
    Ok(identities)
}
