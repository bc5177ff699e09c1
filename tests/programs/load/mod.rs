//! The daemon under load, on real block devices that are slow and under a real memory limit.
//! Loop devices, mounts and cgroups need root.

pub mod cgroup;
mod disk;
mod evicted_pages;
mod file_systems;
mod memory;
mod rig;
mod traffic;
