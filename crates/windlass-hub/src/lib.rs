//! Watches the store, runs the planner and serves agents
