//! One stream's place in the filter, and the work on one block of its input.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::filter::{LANES, Table, Weights};
use super::kernel::{Kernel, Sums, Work};
use super::sample::{Input, Output};

/// Input samples converted at a time: 200 ms at 24 kHz, which as floats fits the L1 cache.
const BLOCK: usize = 4800;

/// Room for a block as floats. Stale input is harmless: it is finite, and meets only zero weights
/// or lanes that are thrown away.
#[derive(Default)]
struct Scratch {
    input: Vec<f32>,
    output: Vec<f32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

pub struct Stream {
    pub table: Arc<Table>,
    kernel: Kernel,
    /// The latest `2 * reach` inputs.
    history: Box<[f32]>,
    /// Inputs taken and outputs given since the start of the period that holds the next output.
    taken: usize,
    given: usize,
}

impl Stream {
    pub fn new(table: Arc<Table>, kernel: Kernel) -> Self {
        Self { history: vec![0.0; 2 * table.reach].into(), table, kernel, taken: 0, given: 0 }
    }

    pub fn process<I: Input, O: Output>(&mut self, input: &[I], out: &mut Vec<O>) {
        let Table { inputs, outputs, reach, .. } = *self.table;
        out.reserve(input.len() / inputs * outputs + (input.len() % inputs * outputs).div_ceil(inputs));
        for block in input.chunks(BLOCK) {
            let ready = (self.taken + block.len()).checked_sub(reach).map_or(0, |n| n * outputs / inputs + 1);
            self.advance(block, ready, out);
        }
    }

    /// Gives the outputs that were waiting for later input, as if silence followed, and starts over.
    pub fn flush<O: Output>(&mut self, out: &mut Vec<O>) {
        static SILENCE: [i16; BLOCK] = [0; BLOCK];
        let Table { inputs, outputs, reach, .. } = *self.table;
        self.advance(&SILENCE[..reach], (self.taken * outputs + inputs / 2) / inputs, out);
        self.history.fill(0.0);
        (self.taken, self.given) = (0, 0);
    }

    /// Takes `input` and gives the outputs before `end`.
    fn advance<I: Input, O: Output>(&mut self, input: &[I], end: usize, out: &mut Vec<O>) {
        SCRATCH.with_borrow_mut(|scratch| self.kernel.run(Block { stream: self, scratch, input, end, out }));
        let periods = end / self.table.outputs;
        self.taken = self.taken + input.len() - periods * self.table.inputs;
        self.given = end - periods * self.table.outputs;
    }
}

struct Block<'a, I, O> {
    stream: &'a mut Stream,
    scratch: &'a mut Scratch,
    input: &'a [I],
    end: usize,
    out: &'a mut Vec<O>,
}

impl<I: Input, O: Output> Work for Block<'_, I, O> {
    #[inline(always)]
    unsafe fn run<S: Sums, const TILE: usize>(self) {
        let Self { stream, scratch, input, end, out } = self;
        let table = &*stream.table;
        // The scratch input starts this far before the period, so that every group lies inside it.
        let lead = stream.history.len();
        let fresh = lead + stream.taken..lead + stream.taken + input.len();
        let samples = at_least(&mut scratch.input, fresh.end + table.span);
        samples[fresh.start - lead..fresh.start].copy_from_slice(&stream.history);
        for (float, sample) in samples[fresh.clone()].iter_mut().zip(input) {
            *float = sample.to_float();
        }
        stream.history.copy_from_slice(&samples[fresh.end - lead..fresh.end]);

        let wanted = stream.given..end;
        if wanted.is_empty() {
            return;
        }
        let sums = at_least(&mut scratch.output, end + LANES);
        // SAFETY: passed on from the caller.
        unsafe { convolve::<S, TILE>(table, samples, lead, wanted.clone(), sums) };

        // `extend` would be compiled apart from this function, without its instruction set.
        out.reserve(wanted.len());
        for (slot, &sum) in out.spare_capacity_mut().iter_mut().zip(&sums[wanted.clone()]) {
            slot.write(O::from_float(sum));
        }
        // SAFETY: that many were reserved and written just above.
        unsafe { out.set_len(out.len() + wanted.len()) };
    }
}

fn at_least(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    if buffer.len() < length {
        buffer.resize(length, 0.0);
    }
    buffer
}

/// One group of one period.
#[derive(Clone, Copy)]
struct Job<'a> {
    weights: &'a [Weights],
    samples: &'a [f32],
    output: usize,
}

/// Fills `sums[wanted]`, and spoils up to a group on either side. The first period starts at
/// `samples[lead]` and `sums[0]`.
///
/// # Safety
/// The processor has the instructions of `S`.
#[inline(always)]
unsafe fn convolve<S: Sums, const TILE: usize>(
    table: &Table,
    samples: &[f32],
    lead: usize,
    wanted: Range<usize>,
    sums: &mut [f32],
) {
    let span = table.span;
    let (whole, rest) = (wanted.end / table.outputs, wanted.end % table.outputs);
    let mut mixed = [Job { weights: &table.groups[0].weights, samples: &samples[..span], output: 0 }; TILE];
    let mut waiting = 0;
    for group in &table.groups {
        let job = |period: usize| Job {
            weights: &group.weights,
            samples: &samples[(lead + period * table.inputs).wrapping_add_signed(group.input)..][..span],
            output: period * table.outputs + group.output,
        };
        let mut period = usize::from(group.output + LANES <= wanted.start);
        let end = whole + usize::from(group.output < rest);
        while period + TILE <= end {
            let mut jobs = mixed;
            for (row, slot) in jobs.iter_mut().enumerate() {
                *slot = job(period + row);
            }
            // SAFETY: passed on from the caller, and every job is `span` long.
            unsafe { tile::<S, TILE, true>(&jobs, TILE, span, sums) };
            period += TILE;
        }
        for period in period..end {
            mixed[waiting] = job(period);
            waiting += 1;
            if waiting == TILE {
                // SAFETY: as above.
                unsafe { tile::<S, TILE, false>(&mixed, TILE, span, sums) };
                waiting = 0;
            }
        }
    }
    // SAFETY: as above.
    unsafe {
        match waiting {
            0 => {}
            1 => tile::<S, 1, true>(&mixed, 1, span, sums),
            _ => tile::<S, TILE, false>(&mixed, waiting, span, sums),
        }
    }
}

/// Sums `ROWS` jobs side by side and stores the first `keep`. `SHARED` says that all have the same
/// weights, which halves the loads.
///
/// # Safety
/// The processor has the instructions of `S`, and each job has `span` weights and samples.
#[inline(always)]
unsafe fn tile<S: Sums, const ROWS: usize, const SHARED: bool>(
    jobs: &[Job],
    keep: usize,
    span: usize,
    sums: &mut [f32],
) {
    let jobs = &jobs[..ROWS];
    let mut rows = [S::zero(); ROWS];
    for tap in 0..span {
        for row in 0..ROWS {
            // SAFETY: passed on from the caller.
            unsafe {
                let weights = jobs[if SHARED { 0 } else { row }].weights.get_unchecked(tap);
                rows[row] = rows[row].add(weights, *jobs[row].samples.get_unchecked(tap));
            }
        }
    }
    for (job, row) in jobs.iter().zip(rows).take(keep) {
        sums[job.output..][..LANES].copy_from_slice(&row.lanes());
    }
}
