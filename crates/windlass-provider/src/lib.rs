//! Makes and destroys hosts
