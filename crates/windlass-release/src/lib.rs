//! The catalogue, the blob store and images
