//! The load engine of `talkover bench`.
