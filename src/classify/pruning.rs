//! Boltzmann pruning.

use std::iter::zip;

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::recipe::Energy;

impl Energy {
    /// For each weight, one draw of the temperature above which it is zeroed: u < exp(−E/T) where T > E / −ln u.
    fn melting_points(self, weights: &[f64], rng: &mut Xoshiro256PlusPlus) -> Vec<f64> {
        let energy = |weight: f64| if self == Self::Square { weight * weight } else { weight.abs() };
        weights.iter().map(|&weight| energy(weight) / -rng.random::<f64>().ln()).collect()
    }

    /// Zeroes each weight with probability exp(−energy / `temperature`).
    pub(super) fn prune_at(self, temperature: f64, weights: &mut [f64], rng: &mut Xoshiro256PlusPlus) {
        melt(&self.melting_points(weights, rng), temperature, weights);
    }

    /// The same, at the temperature that leaves this share of the weights at 0.
    pub(super) fn prune_to(self, share: f64, weights: &mut [f64], rng: &mut Xoshiro256PlusPlus) {
        let points = self.melting_points(weights, rng);
        if let Some(last) = ((share * weights.len() as f64).ceil() as usize).checked_sub(1) {
            melt(&points, *points.clone().select_nth_unstable_by(last, f64::total_cmp).1, weights);
        }
    }
}

fn melt(points: &[f64], temperature: f64, weights: &mut [f64]) {
    zip(weights, points).filter(|(_, point)| **point <= temperature).for_each(|(weight, _)| *weight = 0.0);
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn weights_are_zeroed_with_boltzmanns_probability() {
        for (energy, expected) in
            [(Energy::Square, (-0.04_f64 / 0.1).exp()), (Energy::Absolute, (-0.2_f64 / 0.1).exp())]
        {
            let mut weights = vec![-0.2; 100_000];
            energy.prune_at(0.1, &mut weights, &mut Xoshiro256PlusPlus::seed_from_u64(0));
            let share = weights.iter().filter(|&&weight| weight == 0.0).count() as f64 / 1e5;
            assert!((share - expected).abs() < 0.005, "{energy:?}: {share} against {expected}");
        }
    }
}
