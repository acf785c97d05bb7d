//! The causes that broadcasts can name.

pub mod duplicate_address;
pub mod no_arp_reply;
pub mod no_broadcast;
pub mod shut_port;
pub mod storm_control;

pub mod wrong_interface;
