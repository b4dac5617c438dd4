//! Shard threads that own sockets and drive calls.
