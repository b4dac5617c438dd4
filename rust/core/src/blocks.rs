//! A byte queue made of blocks that the thread lends. An empty queue holds no audio memory, and a
//! steady call allocates nothing.

use std::cell::RefCell;
use std::collections::VecDeque;

/// Bytes in a block: 128 ms of audio, so a call wastes less than that at each end of a queue.
const BLOCK: usize = 4096;
/// Blocks that a thread keeps for reuse (4 MiB). The rest go back to the allocator.
const SPARE: usize = 1024;

thread_local! {
    static POOL: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Queue {
    blocks: VecDeque<Vec<u8>>,
    /// Bytes of the first block that are already gone.
    head: usize,
    len: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len();
        while !bytes.is_empty() {
            match self.blocks.back_mut() {
                Some(block) if block.len() < BLOCK => {
                    let (now, later) = bytes.split_at(bytes.len().min(BLOCK - block.len()));
                    block.extend_from_slice(now);
                    bytes = later;
                }
                _ => {
                    let spare = POOL.with_borrow_mut(Vec::pop);
                    self.blocks.push_back(spare.unwrap_or_else(|| Vec::with_capacity(BLOCK)));
                }
            }
        }
    }

    /// Removes the oldest `count` bytes, or all if there are fewer, and shows them to `take`.
    pub fn pop(&mut self, count: usize, mut take: impl FnMut(&[u8])) {
        let mut left = count.min(self.len);
        self.len -= left;
        while left > 0 {
            let block = &self.blocks[0];
            let end = block.len().min(self.head + left);
            take(&block[self.head..end]);
            left -= end - self.head;
            self.head = end;
            if end == block.len() {
                self.head = 0;
                give_back(self.blocks.pop_front().expect("it was just read"));
            }
        }
    }

    /// The bytes, oldest first, which stay.
    pub fn peek(&self) -> impl Iterator<Item = u8> {
        self.blocks.iter().flatten().skip(self.head).copied()
    }

    pub fn clear(&mut self) {
        self.pop(self.len, |_| ());
    }
}

fn give_back(mut block: Vec<u8>) {
    block.clear();
    POOL.with_borrow_mut(|pool| {
        if pool.len() < SPARE {
            pool.push(block);
        }
    });
}
