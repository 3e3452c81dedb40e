package machine

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxMounts fits the devices that a microvm has room for.
	maxMounts         = 16
	maxMountPathBytes = 1024
)

// Mount puts a volume at a path in a machine.
type Mount struct {
	Volume   string `json:"volume"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitzero"`
}

// Attachment is a mount that a machine has or waits for. It is stored as JSON.
type Attachment struct {
	Mount
	// ID is the volume's.
	ID string `json:"id"`
	// Pending is what the next boot does to it, or empty.
	Pending string `json:"-"`
}

// What a boot may have to do to an attachment.
const (
	PendingAttach = "attach"
	PendingDetach = "detach"
)

// attachments are what one memory has mounted, outer paths first. The order is that
// of its devices, which a snapshot fixes.
type attachments []Attachment

func parseAttachments(column string) (list attachments) {
	_ = json.Unmarshal([]byte(column), &list) // only String writes the columns
	return list
}

func (list attachments) String() string {
	if len(list) == 0 {
		return ""
	}
	text, _ := json.Marshal(list) // cannot fail
	return string(text)
}

func (list attachments) writable() attachments {
	return slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool { return a.ReadOnly })
}

func (list attachments) without(volume string) attachments {
	return slices.DeleteFunc(slices.Clone(list), func(a Attachment) bool { return a.Volume == volume })
}

// attachmentsOf returns all that a machine holds: what it has, then what it waits for.
func attachmentsOf(row store.Machine) (all []Attachment) {
	now, next := parseAttachments(row.Volumes), parseAttachments(row.NextVolumes)
	for _, a := range now {
		if !slices.Contains(next, a) {
			a.Pending = PendingDetach
		}
		all = append(all, a)
	}
	for _, a := range next {
		if !slices.Contains(now, a) {
			a.Pending = PendingAttach
			all = append(all, a)
		}
	}
	return all
}

// withVolumes returns row with list for its next boot.
func withVolumes(row store.Machine, list attachments) store.Machine {
	if row.NextVolumes = list.String(); State(row.State) == Stopped {
		row.Volumes = row.NextVolumes
	}
	return row
}

func checkMountPath(p string) error {
	valid := path.IsAbs(p) && len(p) <= maxMountPathBytes && utf8.ValidString(p) && !strings.ContainsFunc(p, unicode.IsControl)
	for name := range strings.SplitSeq(p, "/") {
		valid = valid && len(name) <= maxFileName && name != ".."
	}
	if !valid {
		return fault.New(fault.Invalid, `%.80q is not a valid path for a volume: use an absolute one such as /data, of at most %d bytes, without ".." or control characters`, p, maxMountPathBytes)
	}
	if !wire.FitsVolume(path.Clean(p)) {
		return fault.New(fault.Invalid, "a volume cannot be at %.80q, since the machine needs what is there; choose a path such as /data", p)
	}
	return nil
}

// addMountLocked returns list with one more mount, if the machine may have it. It
// needs the volumes' mu.
func (m *machine) addMountLocked(ctx context.Context, list attachments, mount Mount) (attachments, error) {
	if err := cmp.Or(checkVolumeName(mount.Volume), checkMountPath(mount.Path)); err != nil {
		return nil, err
	}
	mount.Path = path.Clean(mount.Path)
	for _, a := range list {
		if a.Volume == mount.Volume {
			return nil, fault.New(fault.Invalid, "volume %q is given twice; a machine mounts a volume at one path", a.Volume)
		} else if a.Path == mount.Path {
			return nil, fault.New(fault.Conflict, "volume %q is at %s already; choose another path for %q", a.Volume, a.Path, mount.Volume)
		}
	}
	if len(list) >= maxMounts {
		return nil, fault.New(fault.Invalid, "a machine can have at most %d volumes", maxMounts)
	}
	volume, err := m.mg.findVolume(ctx, Ref{Org: m.ref.Org, Name: mount.Volume})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(m.mg.checkHere(ctx, volume), m.checkBoundary(volume), m.checkLock(volume, mount.ReadOnly)); err != nil {
		return nil, err
	}
	list = append(slices.Clone(list), Attachment{Mount: mount, ID: volume.ID})
	slices.SortFunc(list, func(a, b Attachment) int { return cmp.Compare(a.Path, b.Path) })
	return list, nil
}

func (m *machine) checkBoundary(volume store.Volume) error {
	if volume.VMWritten && !m.mg.cfg.Boundaries[m.row.Isolation].Virtual {
		return fault.New(fault.Conflict, "a vm machine has had volume %q writable, so only vm machines can use it: under %s the host would have to mount "+
			"what a guest's kernel wrote; use --isolation vm, or move its files to a new volume with roost cp", volume.Name, m.row.Isolation)
	}
	return nil
}

func (m *machine) checkLock(volume store.Volume, readOnly bool) error {
	others := slices.DeleteFunc(m.mg.volumeUsers()[volume.ID], func(u VolumeUser) bool { return u.Machine == m.ref.Name })
	i := slices.IndexFunc(others, func(u VolumeUser) bool { return !readOnly || !u.ReadOnly })
	if i < 0 {
		return nil
	}
	role := "its writer"
	if others[i].ReadOnly {
		role = "a reader"
	}
	return fault.New(fault.Conflict, "volume %q can have one writer or many readers, and %q is %s; %s", volume.Name, others[i].Machine, role, howToFree(others))
}

// AttachVolume gives a machine a volume from its next boot on, and locks the volume
// at once. For one that the machine has, it changes the path and the mode.
func (mg *Manager) AttachVolume(ctx context.Context, ref Ref, mount Mount) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		mg.volumes.mu.Lock()
		defer mg.volumes.mu.Unlock()
		list, err := m.addMountLocked(ctx, parseAttachments(m.row.NextVolumes).without(mount.Volume), mount)
		if err != nil {
			return err
		}
		return m.commit(ctx, withVolumes(m.row, list))
	})
}

// DetachVolume takes a volume from a machine. Memory that has it mounted keeps it,
// and its lock, until the machine stops.
func (mg *Manager) DetachVolume(ctx context.Context, ref Ref, volume string) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		if !slices.ContainsFunc(attachmentsOf(m.row), func(a Attachment) bool { return a.Volume == volume }) {
			return fault.New(fault.NotFound, "machine %q has no volume %.80q; run: roost info %[1]s", ref.Name, volume)
		}
		return m.commit(ctx, withVolumes(m.row, parseAttachments(m.row.NextVolumes).without(volume)))
	})
}

// takeVolumes gives a machine that is being born its volumes. bringUp records them.
func (m *machine) takeVolumes(ctx context.Context, mounts []Mount) error {
	if len(mounts) == 0 {
		return nil
	}
	m.mg.volumes.mu.Lock()
	defer m.mg.volumes.mu.Unlock()
	return m.takeVolumesLocked(ctx, mounts)
}

func (m *machine) takeVolumesLocked(ctx context.Context, mounts []Mount) (err error) {
	var list attachments
	for _, mount := range mounts {
		if list, err = m.addMountLocked(ctx, list, mount); err != nil {
			return err
		}
	}
	m.publish(withVolumes(m.row, list))
	return nil
}
