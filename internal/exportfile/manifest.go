package exportfile

import (
	"encoding/json"
	"slices"
	"time"
)

// Manifest is all of a machine but its files. Its fields only ever gain. One that a
// reader must not ignore takes a new Version.
type Manifest struct {
	Name string `json:"name"`
	// Arch is the processor's, as Go names it.
	Arch      string `json:"arch"`
	Isolation string `json:"isolation"`
	// Time is the instant of the files, and Checkpoint the id of the one that they are from.
	Time       time.Time `json:"time"`
	Checkpoint string    `json:"checkpoint,omitempty"`

	CPUs            int   `json:"cpus"`
	MemoryBytes     int64 `json:"memory_bytes"`
	DiskBytes       int64 `json:"disk_bytes"`
	Processes       int   `json:"processes"`
	SelfForks       int   `json:"self_forks"`
	SelfCheckpoints int   `json:"self_checkpoints"`

	Env    map[string]string `json:"environment,omitempty"`
	Labels []string          `json:"labels,omitempty"`
	Image  Image             `json:"image"`

	// Egress is the policy that was in force, if that filtered anything.
	Egress     json.RawMessage `json:"egress,omitempty"`
	Privileges Privileges      `json:"privileges,omitzero"`
	Resources  Resources       `json:"resources,omitzero"`

	// LeftOut has what the machine had and the file lacks.
	LeftOut []Omission `json:"left_out,omitempty"`
}

// Image describes the read-only base under the machine's changes.
type Image struct {
	Name string `json:"name"`
	// Digest is that of the base on the server that wrote the file.
	Digest     string   `json:"digest"`
	Env        []string `json:"env,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkDir    string   `json:"workdir,omitempty"`
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
}

// Privileges is the machine's privileges policy.
type Privileges struct {
	Profile         string   `json:"profile,omitempty"`
	Devices         []string `json:"devices,omitempty"`
	NoNewPrivileges bool     `json:"no_new_privileges,omitempty"`
}

// Resources is the machine's resources policy.
type Resources struct {
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	Autoscale   bool  `json:"autoscale,omitempty"`
}

// Omission is something that a user may miss after an import.
type Omission string

// The omissions that a file records.
const (
	Volumes       Omission = "volumes"
	Docker        Omission = "docker"
	Networks      Omission = "networks"
	PublicURL     Omission = "public_url"
	DefaultEgress Omission = "default_egress"
)

var omissionNotes = map[Omission]string{
	Volumes:       "The machine's volumes are not in the export; copy their files with: roost cp -r",
	Docker:        "Docker's images, containers and volumes are not in the export, since a VM keeps them apart from its files; save them with docker save",
	Networks:      "The machine's places on private networks are not in the export; give them with: roost network join",
	PublicURL:     "The machine's URL was public, and an imported one is private; open it with: roost url NAME --public",
	DefaultEgress: "The machine was held to its organization's default egress policy as well as its own, and only its own is in the export",
}

// Notes tells a user of the omissions, in a sentence each.
func (m Manifest) Notes() []string {
	notes := []string{}
	for _, omission := range m.LeftOut {
		if note := omissionNotes[omission]; note != "" && !slices.Contains(notes, note) {
			notes = append(notes, note)
		}
	}
	return notes
}
