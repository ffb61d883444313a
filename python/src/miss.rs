//! How far a module's outputs are from its trace's. It runs at every call, which is too often for NumPy.

use gradgram::ndarray::Array2;

/// Beyond this size a value is a mask's, which is infinite in the module and finite in the network.
const MASKED: f64 = 1e20;

/// The least probability that float32 still has digits for.
const FAINTEST: f64 = 1e-30;

/// An output's size counts this much beside its range. So an offset hides little, and rounding at that
/// size is still a small miss.
const SIZE_SHARE: f64 = 0.05;

/// Outputs whose range is less than this share of their size say little about what made them.
const FLAT: f64 = 1e-3;

/// The greatest miss of any output, as a share of that output's range, and whether any has a range to speak of.
pub fn miss(mut ours: Array2<f64>, mut theirs: Array2<f64>, ends_in_softmax: bool) -> (f64, bool) {
    if ours.dim() != theirs.dim() {
        return (f64::INFINITY, true);
    }
    // A saturated probability hides a change that its logarithm shows.
    if ends_in_softmax && ours.iter().all(|&value| value >= 0.0) {
        ours.iter_mut().chain(&mut theirs).for_each(|value| *value = (*value + FAINTEST).ln());
    }
    let (mut worst, mut varies) = (0.0_f64, false);
    for (ours, theirs) in ours.columns().into_iter().zip(theirs.columns()) {
        let (mut least, mut greatest, mut miss) = (f64::MAX, f64::MIN, 0.0_f64);
        for (&own, &their) in
            ours.iter().zip(theirs).filter(|(own, their)| !(own.abs() > MASKED && their.abs() > MASKED))
        {
            (least, greatest) = (least.min(own), greatest.max(own));
            miss = if their.is_nan() { f64::INFINITY } else { miss.max((own - their).abs()) };
        }
        let (range, size) = (greatest - least, greatest.max(-least));
        varies |= range > FLAT * size && size > 0.0;
        if miss > 0.0 {
            worst = worst.max(miss / (range + SIZE_SHARE * size));
        }
    }
    (worst, varies)
}
