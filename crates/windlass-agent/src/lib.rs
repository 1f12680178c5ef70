//! The agent that makes a host match its assignment
