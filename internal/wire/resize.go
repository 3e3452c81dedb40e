package wire

// OpGrowDisk takes a size in bytes, which the guest's disk device has or is about
// to have, and makes the filesystem fill it.
const OpGrowDisk Op = "grow-disk"
