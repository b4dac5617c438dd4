//! Sorts a provider's events into numbered replies, although its ids can be absent, empty or wrong.
//!
//! | Event | Belongs to |
//! |---|---|
//! | with a retired id | nothing: it is dropped |
//! | text | the reply of that id; without one, the latest whose text is unfinished; else a new reply |
//! | start | the reply of that id; without one, the latest whose audio is unfinished; else a new reply |
//! | audio, end | the reply of that id; without one, or with one never seen, that of the latest start |
//!
//! A reply that has no id yet takes the first that fits. An interruption retires every reply that
//! is open or playing, and also one that is due but has not shown itself.

use std::collections::VecDeque;

use super::{Kind, Message};
use crate::{Micros, NEVER, SegmentId};

/// Ids of past replies that are remembered.
const MAX_PAST: usize = 256;
/// Replies that may be open or waiting at once. One more retires the oldest.
const MAX_LIVE: usize = 32;

/// What the call must do about an event, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Open(SegmentId),
    Retire(SegmentId),
    /// Play the event's audio.
    Play(SegmentId),
    Close(SegmentId),
    /// Hand the event to the adapter.
    Forward(SegmentId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unstarted,
    Open,
    Done,
}

struct Reply {
    segment: SegmentId,
    id: Option<u64>,
    text: Stage,
    audio: Stage,
    /// Playout is through with it.
    ended: bool,
    touched: Micros,
}

/// The reply to the user's last utterance, before any event of it has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Awaited {
    #[default]
    No,
    Due(Option<u64>),
    /// Interrupted while due: it is dropped when it comes.
    Stale(Option<u64>),
}

#[derive(Default)]
pub struct Router {
    live: Vec<Reply>,
    /// Each id, and whether its reply was retired.
    past: VecDeque<(u64, bool)>,
    /// The reply of the latest start. Zero if that start was dropped.
    latest: SegmentId,
    count: SegmentId,
    awaited: Awaited,
    /// Since an interruption, text without an id is taken to be the old reply's.
    hushed: bool,
    /// The utterance of the latest `InterruptOnce`.
    utterance: Option<u64>,
}

impl Router {
    pub fn route(&mut self, now: Micros, message: &Message<'_>, mut act: impl FnMut(Action)) {
        let reply = match message.kind {
            Kind::Text | Kind::TextEnd => self.text(message, &mut act),
            Kind::Start => self.start(message, &mut act),
            Kind::Audio | Kind::End => self.audio(message, &mut act),
            Kind::Turn => {
                self.live.iter_mut().for_each(|reply| reply.text = Stage::Done);
                self.expect(message.question.or(self.utterance));
                return act(Action::Forward(0));
            }
            Kind::Interrupt | Kind::InterruptOnce | Kind::Other => return act(Action::Forward(0)),
        };
        if let Some(index) = reply {
            self.live[index].touched = now;
            if message.kind != Kind::Audio {
                act(Action::Forward(self.live[index].segment));
            }
        }
    }

    /// Whether the event says that the user has begun a new utterance.
    pub fn hears_speech(&mut self, message: &Message<'_>) -> bool {
        if message.kind != Kind::InterruptOnce {
            return message.kind == Kind::Interrupt;
        }
        std::mem::replace(&mut self.utterance, message.question)
            .is_none_or(|last| Some(last) != message.question)
    }

    /// The adapter knows that a reply is whole. False if it is not an unfinished one of these.
    pub fn finish(&mut self, segment: SegmentId) -> bool {
        let reply = self.live.iter_mut().find(|reply| reply.segment == segment);
        reply.is_some_and(|reply| std::mem::replace(&mut reply.audio, Stage::Done) != Stage::Done)
    }

    /// A reply is due: to `question`, or to something that the adapter sent.
    pub fn expect(&mut self, question: Option<u64>) {
        (self.awaited, self.hushed) = (Awaited::Due(question), false);
    }

    /// Retires everything, and says whether the provider may still be making any of it.
    pub fn interrupt(&mut self) -> bool {
        if let Awaited::Due(question) = self.awaited {
            self.awaited = Awaited::Stale(question);
        }
        let unfinished = self.live.iter().any(|reply| reply.audio != Stage::Done);
        self.hushed |= !self.live.is_empty() || self.awaited != Awaited::No;
        (0..self.live.len()).for_each(|_| self.forget(0));
        unfinished
    }

    /// Retires one reply, and says whether the provider may still be making it.
    pub fn retire(&mut self, segment: SegmentId) -> bool {
        let Some(index) = self.index_of(segment) else { return false };
        let unfinished = self.live[index].audio != Stage::Done;
        self.hushed |= self.live[index].text != Stage::Done;
        self.forget(index);
        unfinished
    }

    /// Playout is through with a reply.
    pub fn ended(&mut self, segment: SegmentId) {
        match self.index_of(segment) {
            Some(index) if self.live[index].audio == Stage::Done => self.live[index].ended = true,
            _ => drop(self.retire(segment)),
        }
    }

    /// The connection is gone, and its ids mean nothing to the next. Gives the replies it left unfinished.
    pub fn disconnect(&mut self) -> Vec<SegmentId> {
        let old = std::mem::replace(self, Self { count: self.count, ..Self::default() });
        old.live.iter().filter(|reply| reply.audio != Stage::Done).map(|reply| reply.segment).collect()
    }

    /// When the unfinished reply that has been quiet longest last had an event.
    pub fn quiet_since(&self) -> Micros {
        let unfinished = self.live.iter().filter(|reply| reply.audio != Stage::Done);
        unfinished.map(|reply| reply.touched).min().unwrap_or(NEVER)
    }

    /// Gives up on that reply, unless it is `playing`. Its id is not retired: after a slow tool
    /// the provider may take it up again.
    pub fn stall(&mut self, now: Micros, playing: impl Fn(SegmentId) -> bool) -> Option<SegmentId> {
        let since = self.quiet_since();
        let index =
            self.live.iter().position(|reply| reply.audio != Stage::Done && reply.touched == since)?;
        self.live[index].touched = now;
        (!playing(self.live[index].segment)).then(|| self.live.remove(index).segment)
    }

    fn text(&mut self, message: &Message<'_>, act: &mut impl FnMut(Action)) -> Option<usize> {
        let takes_text = |reply: &Reply| match reply.text {
            Stage::Unstarted => reply.audio != Stage::Done,
            Stage::Open => !reply.ended,
            Stage::Done => false,
        };
        let index = match self.named(message.reply) {
            Some(index) => index,
            None if self.past(message.reply).is_some() || (message.reply.is_none() && self.hushed) => {
                return None;
            }
            None => match self.adopt(message.reply, takes_text) {
                Some(index) => index,
                // The end of a text that nobody is waiting for announces nothing.
                None if message.kind == Kind::TextEnd && self.awaited == Awaited::No => return None,
                None => self.open(message, act)?,
            },
        };
        self.live[index].text = if message.kind == Kind::Text { Stage::Open } else { Stage::Done };
        (!self.live[index].ended).then_some(index)
    }

    fn start(&mut self, message: &Message<'_>, act: &mut impl FnMut(Action)) -> Option<usize> {
        self.latest = 0;
        let index = match self.named(message.reply).filter(|&index| self.live[index].audio != Stage::Done) {
            Some(index) => index,
            None if self.past(message.reply) == Some(true) => return None,
            None => {
                let continues = |reply: &Reply| {
                    reply.audio == Stage::Unstarted || (reply.audio == Stage::Open && message.reply.is_none())
                };
                self.adopt(message.reply, continues).or_else(|| self.open(message, act))?
            }
        };
        let repeated = std::mem::replace(&mut self.live[index].audio, Stage::Open) == Stage::Open;
        (self.latest, self.hushed) = (self.live[index].segment, false);
        let overtaken = |reply: &Reply| reply.audio == Stage::Open && reply.segment != self.latest;
        if let Some(other) = self.live.iter().position(overtaken) {
            act(Action::Retire(self.live[other].segment));
            self.forget(other);
        }
        self.index_of(self.latest).filter(|_| !repeated)
    }

    fn audio(&mut self, message: &Message<'_>, act: &mut impl FnMut(Action)) -> Option<usize> {
        if message.kind == Kind::End && self.latest == 0 && matches!(self.awaited, Awaited::Stale(_)) {
            self.awaited = Awaited::No;
        }
        let index = match self.named(message.reply) {
            // Some providers send no start: their first audio is one.
            Some(index) if self.live[index].audio == Stage::Unstarted => self.start(message, act)?,
            Some(index) => index,
            None if self.past(message.reply).is_some() => return None,
            None => self.index_of(self.latest)?,
        };
        let reply = &mut self.live[index];
        if reply.audio == Stage::Done {
            return None;
        } else if message.kind == Kind::Audio {
            act(Action::Play(reply.segment));
        } else {
            reply.audio = Stage::Done;
            act(Action::Close(reply.segment));
        }
        Some(index)
    }

    fn open(&mut self, message: &Message<'_>, act: &mut impl FnMut(Action)) -> Option<usize> {
        if let Awaited::Stale(question) = self.awaited
            && question.zip(message.question).is_none_or(|(stale, asked)| stale == asked)
        {
            if let Some(id) = message.reply {
                self.remember(id, true);
                self.awaited = Awaited::No;
            }
            return None;
        }
        self.awaited = Awaited::No;
        while let Some(index) = self.live.iter().position(|reply| reply.ended) {
            self.forget(index);
        }
        if self.live.len() == MAX_LIVE {
            act(Action::Retire(self.live[0].segment));
            self.forget(0);
        }
        self.count += 1;
        let (text, audio) = (Stage::Unstarted, Stage::Unstarted);
        self.live.push(Reply {
            segment: self.count,
            id: message.reply,
            text,
            audio,
            ended: false,
            touched: 0,
        });
        act(Action::Open(self.count));
        Some(self.live.len() - 1)
    }

    /// The latest reply that `fits` and has no other id. It takes `id`.
    fn adopt(&mut self, id: Option<u64>, fits: impl Fn(&Reply) -> bool) -> Option<usize> {
        let index =
            self.live.iter().rposition(|reply| fits(reply) && (id.is_none() || reply.id.is_none()))?;
        self.live[index].id = self.live[index].id.or(id);
        Some(index)
    }

    fn named(&self, id: Option<u64>) -> Option<usize> {
        self.live.iter().rposition(|reply| id.is_some() && reply.id == id)
    }

    fn index_of(&self, segment: SegmentId) -> Option<usize> {
        self.live.iter().position(|reply| reply.segment == segment)
    }

    /// Whether a past reply of this id was retired. `None` if there was none.
    fn past(&self, id: Option<u64>) -> Option<bool> {
        let id = id?;
        self.past.iter().rev().find(|past| past.0 == id).map(|past| past.1)
    }

    fn forget(&mut self, index: usize) {
        let reply = self.live.remove(index);
        if let Some(id) = reply.id {
            self.remember(id, !reply.ended);
        }
    }

    fn remember(&mut self, id: u64, retired: bool) {
        if self.past.len() == MAX_PAST {
            self.past.pop_front();
        }
        self.past.push_back((id, retired));
    }
}
