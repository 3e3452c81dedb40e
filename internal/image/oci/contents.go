package oci

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/rootfs"
)

const (
	ociIndex       = "index.json"
	dockerManifest = "manifest.json"
	// shortID is how much of a digest stands for an image that has no name.
	shortID = 12
)

// listing is an image in an archive, under one name or none. An image with two
// names is listed twice.
type listing struct {
	id, name string
	load     func(context.Context, rootfs.Limits) (*Image, error)
}

func (l listing) label() string { return cmp.Or(l.name, l.id[:min(len(l.id), shortID)]) }

func (l listing) matches(choice string) bool {
	choice = familiar(choice)
	id := strings.TrimPrefix(choice, "sha256:")
	return l.name == choice || l.name == choice+":"+name.DefaultTag || len(id) >= shortID && strings.HasPrefix(l.id, id)
}

// familiar shortens a name in the way that Docker shows it.
func familiar(reference string) string {
	for _, prefix := range []string{"docker.io/library/", "docker.io/"} {
		if short, ok := strings.CutPrefix(reference, prefix); ok {
			return short
		}
	}
	return reference
}

// Image returns the image that choice names, or with "" the only one. It also
// returns the image's name in the archive, if it has one.
func (a *Archive) Image(ctx context.Context, choice string, limits rootfs.Limits) (img *Image, name string, err error) {
	all, err := a.contents(ctx)
	if err != nil {
		return nil, "", err
	}
	var labels []string
	var chosen []listing
	for _, l := range all {
		labels = append(labels, l.label())
		if choice == "" || l.matches(choice) {
			chosen = append(chosen, l)
		}
	}
	switch {
	case len(chosen) == 0:
		return nil, "", fault.New(fault.NotFound, "the archive has no image %.200q; it has %s", choice, list(labels))
	case slices.ContainsFunc(chosen, func(l listing) bool { return l.id != chosen[0].id }):
		return nil, "", fault.New(fault.Invalid, "the archive holds several images; choose one with --select: %s", list(labels))
	}
	if strings.ContainsAny(chosen[0].name, ":/") { // or it is a tag alone, such as "latest"
		name = chosen[0].name
	}
	img, err = chosen[0].load(ctx, limits)
	return img, name, err
}

// contents prefers the OCI index, which a recent Docker writes too, though it
// leaves it empty for an image without a name.
func (a *Archive) contents(ctx context.Context) (all []listing, err error) {
	if _, ok := a.members[ociIndex]; ok {
		all, err = a.ociContents(ctx)
	}
	if _, ok := a.members[dockerManifest]; ok && len(all) == 0 && err == nil {
		all, err = a.dockerContents(ctx)
	}
	if len(all) == 0 && err == nil {
		err = errNoImage
	}
	return all, err
}

func (a *Archive) ociContents(ctx context.Context) ([]listing, error) {
	var index document
	if err := a.named(ociIndex).decode(ctx, &index); err != nil {
		return nil, within("the archive's "+ociIndex, err)
	}
	// Entries that state a platform and share a name are builds of one image.
	var groups [][]v1.Descriptor
	byName := map[string]int{}
	for _, d := range slices.DeleteFunc(index.Manifests, isAttachment) {
		at, seen := byName[nameOf(d)]
		if seen && d.Platform != nil && !groups[at][0].Platform.Equals(*d.Platform) {
			groups[at] = append(groups[at], d)
			continue
		}
		if d.Platform != nil {
			byName[nameOf(d)] = len(groups)
		}
		groups = append(groups, []v1.Descriptor{d})
	}
	var all []listing
	for _, group := range groups {
		all = append(all, listing{group[0].Digest.Hex, nameOf(group[0]), func(ctx context.Context, limits rootfs.Limits) (*Image, error) {
			return follow(ctx, a, document{Manifests: group}, limits)
		}})
	}
	return all, nil
}

func nameOf(d v1.Descriptor) string {
	return familiar(cmp.Or(d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"]))
}

func (a *Archive) dockerContents(ctx context.Context) ([]listing, error) {
	var images []struct {
		Config           string
		RepoTags, Layers []string
	}
	if err := a.named(dockerManifest).decode(ctx, &images); err != nil {
		return nil, within("the archive's "+dockerManifest, err)
	}
	var all []listing
	for _, entry := range images {
		load := func(ctx context.Context, limits rootfs.Limits) (*Image, error) {
			var layers []blob
			for _, name := range entry.Layers[:min(len(entry.Layers), maxLayers+1)] {
				layers = append(layers, a.named(name)) // their diff ids vouch for them
			}
			config := a.named(entry.Config)
			config.digest = digestIn(entry.Config)
			return assemble(ctx, config, layers, limits)
		}
		id := cmp.Or(digestIn(entry.Config).Hex, entry.Config)
		if len(entry.RepoTags) == 0 {
			all = append(all, listing{id, "", load})
		}
		for _, tag := range entry.RepoTags {
			all = append(all, listing{id, familiar(tag), load})
		}
	}
	return all, nil
}

// digestIn returns the digest that a configuration's file is named after, if any.
func digestIn(name string) v1.Hash {
	digest, err := v1.NewHash("sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(name), ".json"), "sha256:"))
	if err != nil {
		return v1.Hash{}
	}
	return digest
}
