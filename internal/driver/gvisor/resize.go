package gvisor

import "github.com/roostvm/roost/internal/driver"

// Resize implements driver.Resizer. The guest goes on showing the processors and
// the memory that it booted with, but gVisor limits neither.
func (*instance) Resize(spec driver.Spec) error { return spec.Cgroup.SetLimits(hostLimits(spec)) }
