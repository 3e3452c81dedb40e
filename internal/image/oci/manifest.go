package oci

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/rootfs"
)

const (
	maxLayers = 1000
	// maxNesting bounds the indexes on the way to a manifest.
	maxNesting = 4
	// maxListed bounds the choices that an error names.
	maxListed = 12
)

// store is where an image's manifests and blobs are.
type store interface {
	manifest(d v1.Descriptor) blob
	blob(d v1.Descriptor) blob
}

// document is an index or a manifest. Its own media type is optional, so its
// fields tell which.
type document struct {
	SchemaVersion int             `json:"schemaVersion"`
	Manifests     []v1.Descriptor `json:"manifests"`
	Config        *v1.Descriptor  `json:"config"`
	Layers        []v1.Descriptor `json:"layers"`
}

// follow goes from an index or a manifest to the image for this host.
func follow(ctx context.Context, s store, doc document, limits rootfs.Limits) (*Image, error) {
	for range maxNesting {
		switch {
		case doc.SchemaVersion == 1:
			return nil, fault.New(fault.Invalid, "the image has Docker's obsolete schema 1; push it again with a current tool")
		case doc.Config != nil:
			return fromManifest(ctx, s, doc, limits)
		}
		next, err := forThisHost(doc.Manifests)
		if err != nil {
			return nil, err
		}
		doc = document{}
		if err := checkDescriptor(next); err != nil {
			return nil, err
		}
		if err := s.manifest(next).decode(ctx, &doc); err != nil {
			return nil, within("the manifest", err)
		}
	}
	return nil, fault.New(fault.Invalid, "the image's indexes are nested too deeply")
}

func fromManifest(ctx context.Context, s store, m document, limits rootfs.Limits) (*Image, error) {
	if kind := m.Config.MediaType; kind != "" && kind != types.OCIConfigJSON && kind != types.DockerConfigJSON {
		return nil, fault.New(fault.Invalid, "this is not a container image, but an artifact of the type %.100q", kind)
	}
	if err := checkDescriptor(*m.Config); err != nil {
		return nil, err
	}
	var layers []blob
	for _, d := range m.Layers {
		if err := checkDescriptor(d); err != nil {
			return nil, err
		}
		if strings.HasSuffix(string(d.MediaType), "+encrypted") {
			return nil, fault.New(fault.Invalid, "the image's layers are encrypted; decrypt it first")
		}
		layers = append(layers, s.blob(d))
	}
	return assemble(ctx, s.blob(*m.Config), layers, limits)
}

func checkDescriptor(d v1.Descriptor) error {
	if d.Digest == (v1.Hash{}) || d.Size < 0 {
		return fault.New(fault.Invalid, "the image's manifest is malformed: a part has no digest or no size")
	}
	return nil
}

// assemble joins an image's configuration and its layers.
func assemble(ctx context.Context, configuration blob, layers []blob, limits rootfs.Limits) (_ *Image, err error) {
	var file configFile
	if err := configuration.decode(ctx, &file); err != nil {
		return nil, within("the image's configuration", err)
	}
	switch platform := (v1.Platform{OS: file.OS, Architecture: file.Architecture}); {
	case !runsHere(&platform):
		return nil, wrongPlatform([]string{platform.String()})
	case len(layers) > maxLayers:
		return nil, fault.New(fault.TooLarge, "the image is over the limit of %d layers", maxLayers)
	case len(layers) != len(file.RootFS.DiffIDs):
		return nil, fault.New(fault.Invalid, "the image has %d layers, but its configuration has %d diff ids", len(layers), len(file.RootFS.DiffIDs))
	}
	img := &Image{}
	var stored int64
	for i, b := range layers {
		stored += min(b.size, limits.Bytes+1)
		if err := limits.CheckSize(stored); err != nil {
			return nil, err
		}
		img.layers = append(img.layers, layer{b, file.RootFS.DiffIDs[i]})
	}
	img.Config, err = file.defaults()
	return img, err
}

// runsHere takes what does not state its platform to fit.
func runsHere(p *v1.Platform) bool {
	return p == nil || (p.OS == "" || p.OS == "linux") && (p.Architecture == "" || p.Architecture == runtime.GOARCH)
}

// isAttachment reports whether an index's entry is about an image, as a signature is.
func isAttachment(d v1.Descriptor) bool {
	return d.Platform != nil && d.Platform.OS == "unknown" ||
		d.Annotations["vnd.docker.reference.type"] != "" || d.Annotations["io.containerd.manifest.subject"] != ""
}

// forThisHost picks from an index. Among variants it takes the one that asks least
// of the processor.
func forThisHost(all []v1.Descriptor) (v1.Descriptor, error) {
	var fit []v1.Descriptor
	var others []string
	for _, d := range all {
		switch {
		case isAttachment(d):
		case runsHere(d.Platform):
			fit = append(fit, d)
		default:
			others = append(others, d.Platform.String())
		}
	}
	switch {
	case len(fit) > 0:
		return slices.MinFunc(fit, func(a, b v1.Descriptor) int { return strings.Compare(variantOf(a), variantOf(b)) }), nil
	case len(others) > 0:
		return v1.Descriptor{}, wrongPlatform(others)
	}
	return v1.Descriptor{}, fault.New(fault.Invalid, "the manifest lists no image")
}

func variantOf(d v1.Descriptor) string {
	if d.Platform == nil {
		return "~" // after any that says that it fits
	}
	return d.Platform.Variant
}

func wrongPlatform(have []string) error {
	return fault.New(fault.Invalid, "the image is for %s, and this server's architecture is linux/%s; use an image that was built for it",
		list(have), runtime.GOARCH)
}

// list joins some untrusted names for a message.
func list(names []string) string {
	var shown []string
	for _, name := range names[:min(len(names), maxListed)] {
		shown = append(shown, printable(name))
	}
	if more := len(names) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(shown, ", ")
}
