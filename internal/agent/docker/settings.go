package docker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// settings are the user's daemon.json.
type settings struct {
	all map[string]json.RawMessage

	Hosts         []string `json:"hosts"`
	DataRoot      string   `json:"data-root"`
	StorageDriver string   `json:"storage-driver"`
}

// defaults are the settings that the daemon needs here, unless the user has others.
type defaults struct {
	CgroupParent  string   `json:"cgroup-parent,omitzero"`
	IPTables      *bool    `json:"iptables,omitzero"`
	IP6Tables     *bool    `json:"ip6tables,omitzero"`
	StorageDriver string   `json:"storage-driver,omitzero"`
	StorageOpts   []string `json:"storage-opts,omitzero"`
	MTU           int      `json:"mtu,omitzero"`
	// NetworkOpts are by driver, for the networks that users make.
	NetworkOpts map[string]map[string]string `json:"default-network-opts,omitzero"`
}

func (s *Supervisor) readSettings() (settings, error) {
	text, err := readFile(s.path(settingsPath))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return settings{}, err
	}
	return parseSettings(text)
}

// parseSettings takes an empty file and a byte order mark, as dockerd does.
func parseSettings(text []byte) (u settings, err error) {
	if text = bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")); len(bytes.TrimSpace(text)) == 0 {
		return u, nil
	}
	if err = json.Unmarshal(text, &u.all); err == nil {
		err = json.Unmarshal(text, &u)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
		return u, fmt.Errorf("%s is not valid JSON at line %d: %w; mend or delete it", settingsPath, line, err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return u, fmt.Errorf("in %s, %s cannot be a JSON %s; mend or delete the file", settingsPath, cmp.Or(wrong.Field, "the whole"), wrong.Value)
	}
	return u, err
}

func (u settings) dataDir() string { return filepath.Clean(cmp.Or(u.DataRoot, dataDir)) }

// merge returns the daemon's settings. Flags would not do, since dockerd refuses one
// that the file has too. The socket replaces the one that the agent holds.
func (u settings) merge(d defaults, socket string) []byte {
	var merged map[string]json.RawMessage
	text, _ := json.Marshal(d) // none of these types can fail
	_ = json.Unmarshal(text, &merged)
	maps.Copy(merged, u.all)
	hosts := slices.DeleteFunc(slices.Clone(u.Hosts), func(host string) bool {
		return slices.Contains([]string{"", "fd://", "unix://", "unix://" + socketPath, "unix:///var" + socketPath}, host)
	})
	merged["hosts"], _ = json.Marshal(append(hosts, "unix://"+socket))
	text, _ = json.Marshal(merged)
	return text
}

// hasContainersToResume reports whether a daemon would start any container by itself.
func (s *Supervisor) hasContainersToResume() bool {
	u, _ := s.readSettings() // a start reports what is wrong with them
	root := s.path(u.dataDir())
	if _, err := os.Stat(root); err != nil {
		return false
	}
	s.turn.Lock()
	err := s.config.Kernel.showData(setUp{Supervisor: s, settings: u})
	s.turn.Unlock()
	containers, _ := os.ReadDir(root + "/containers") // there need be none
	return err == nil && slices.ContainsFunc(containers, func(c fs.DirEntry) bool { return resumes(root + "/containers/" + c.Name()) })
}

func resumes(dir string) bool {
	var container struct {
		RestartPolicy          struct{ Name string }
		HasBeenManuallyStopped bool
		State                  struct {
			Running  bool
			ExitCode int
		}
	}
	for _, name := range []string{"/hostconfig.json", "/config.v2.json"} {
		text, _ := readFile(dir + name) // the daemon could not load it either
		if json.Unmarshal(text, &container) != nil {
			return false
		}
	}
	switch container.RestartPolicy.Name {
	case "always":
		return true
	case "unless-stopped":
		return !container.HasBeenManuallyStopped
	case "on-failure":
		return !container.HasBeenManuallyStopped && (container.State.Running || container.State.ExitCode != 0)
	}
	return false
}
