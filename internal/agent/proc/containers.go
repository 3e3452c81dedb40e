package proc

import (
	"io/fs"
	"path/filepath"
)

// AdmitContainers returns the group in which a container engine must put its own,
// relative to the cgroup root, for the limits to hold for them. Without cgroups it
// is empty.
func (s *Spawner) AdmitContainers() string {
	if s.cgroups == nil {
		return ""
	}
	return s.cgroups.admitContainers()
}

// KillContainers ends every process in that group, and waits until they are gone.
func (s *Spawner) KillContainers() {
	if s.cgroups != nil {
		killAll(func() []int { return cgroupMembers(s.cgroups.containersDir()) })
	}
}

func (*UnifiedCgroups) admitContainers() string { return "/roost/commands/containers" }
func (c *UnifiedCgroups) containersDir() string { return c.main + "/containers" }

func (c *SandboxCgroups) admitContainers() string {
	c.hasContainers.Store(true)
	return "/containers"
}

func (c *SandboxCgroups) containersDir() string { return filepath.Dir(c.shared) + "/containers" }

// containerGroups lists the groups that containers have moved to from the shared
// one. In the tracking hierarchy they stay with their engine.
func (c *SandboxCgroups) containerGroups() (groups []string) {
	if !c.hasContainers.Load() {
		return nil
	}
	// A group that has vanished has no members, so errors mean nothing.
	_ = filepath.WalkDir(c.containersDir(), func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			groups = append(groups, path)
		}
		return nil
	})
	return groups
}
