use std::collections::VecDeque;

use talkover_core::ring::Ring;

use crate::{counting, pieces};

#[test]
fn it_behaves_as_a_bounded_queue_of_whole_samples() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let capacity = rng.usize(0..20_000);
        let (mut ring, mut model, mut dropped) = (Ring::new(capacity), VecDeque::new(), 0);
        for piece in pieces(&mut rng, &counting(0..30_000), 9000) {
            ring.push(piece);
            model.extend(piece);
            while model.len() / 2 > capacity / 2 {
                model.drain(..2);
                dropped += 2;
            }
            assert_eq!((ring.len(), ring.dropped()), (model.len() & !1, dropped), "seed {seed}");

            let (wanted, mut got) = (rng.usize(0..6000), Vec::new());
            ring.pop(wanted, |bytes| got.extend_from_slice(bytes));
            assert_eq!(got, model.drain(..wanted.min(model.len()) & !1).collect::<Vec<u8>>(), "seed {seed}");
        }
    }
}
