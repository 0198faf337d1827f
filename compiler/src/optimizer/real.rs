//! The optimizers on real numbers, as PyTorch defines them. Ranges are calibrated, and errors measured, with these.

use super::{Kind, Settings};

#[derive(Clone, Copy, Default)]
pub struct Moments {
    first: f64,
    second: f64,
    largest_second: f64,
}

impl Settings {
    /// Applies step number `step`, from 1.
    pub fn update(&self, step: u64, parameters: &mut [f64], moments: &mut [Moments], gradients: &[f64]) {
        let [first_beta, second_beta] = [self.first_beta, self.second_beta].map(Option::unwrap_or_default);
        let [first_warmth, second_warmth] = [first_beta, second_beta].map(|beta| 1.0 - libm::pow(beta, step as f64));
        for ((parameter, moments), &gradient) in parameters.iter_mut().zip(moments).zip(gradients) {
            let decay = self.weight_decay * *parameter;
            let (gradient, decoupled) =
                if self.kind == Kind::Adamw { (gradient, decay) } else { (gradient + decay, 0.0) };
            let shares = match self.kind {
                Kind::Sgd | Kind::Momentum | Kind::Adagrad => [1.0; 2],
                _ => [1.0 - first_beta, 1.0 - second_beta],
            };
            moments.first = first_beta * moments.first + shares[0] * gradient;
            moments.second = second_beta * moments.second + shares[1] * gradient * gradient;
            moments.largest_second = moments.largest_second.max(moments.second);
            let over = |square: f64| 1.0 / (square.sqrt() + self.eps).max(1e-100);
            let direction = match self.kind {
                Kind::Sgd | Kind::Momentum => moments.first,
                Kind::Adagrad | Kind::Rmsprop => gradient * over(moments.second),
                Kind::Adam | Kind::Adamw => moments.first / first_warmth * over(moments.second / second_warmth),
                Kind::Amsgrad => moments.first / first_warmth * over(moments.largest_second / second_warmth),
            };
            *parameter -= self.lr * (direction + decoupled);
        }
    }
}
