package oci

import (
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
)

// maxDefaults bounds what is kept of a configuration, which every machine of the
// image stores and every command carries.
const maxDefaults = 64 << 10

// configFile is the part of an image's configuration that roost reads. A flaw in
// the rest, such as a malformed date, then does no harm.
type configFile struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
	Config       struct {
		Env, Entrypoint, Cmd []string
		User, WorkingDir     string
	} `json:"config"`
	RootFS struct {
		DiffIDs []v1.Hash `json:"diff_ids"`
	} `json:"rootfs"`
}

func (f configFile) defaults() (image.Config, error) {
	c := image.Config{User: f.Config.User, Entrypoint: f.Config.Entrypoint, Cmd: f.Config.Cmd}
	if f.Config.WorkingDir != "" {
		c.WorkDir = path.Join("/", f.Config.WorkingDir)
	}
	for _, pair := range f.Config.Env {
		if strings.Index(pair, "=") > 0 { // to Docker, a name alone means that it is not set
			c.Env = append(c.Env, pair)
		}
	}
	switch all := strings.Join(slices.Concat(c.Env, c.Entrypoint, c.Cmd, []string{c.User, c.WorkDir}), " "); {
	case len(all) > maxDefaults:
		return image.Config{}, fault.New(fault.TooLarge, "the image's ENV, USER, WORKDIR, ENTRYPOINT and CMD are over the limit of %d KiB", maxDefaults>>10)
	case strings.Contains(all, "\x00"):
		return image.Config{}, fault.New(fault.Invalid, "the image's configuration holds a NUL byte, which no command can be given")
	}
	return c, nil
}
