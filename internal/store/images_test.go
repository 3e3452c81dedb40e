package store

import (
	"slices"
	"testing"
)

func TestFormat1GainsImagesAndKeepsItsBlobs(t *testing.T) {
	ctx, s := t.Context(), open(t, format1(t, `
		UPDATE machines SET agent = 'agent of ' || state, runtime = 'runtime of ' || state;
		UPDATE checkpoints SET agent = 'agent of checkpoint', runtime = 'runtime of checkpoint' WHERE snapshot <> '';`))
	machines, err := s.Read.MachinesOnNode(ctx, LocalNode)
	must(t, err)
	want := []string{"agent of checkpoint", "agent of hibernated", "runtime of checkpoint", "runtime of hibernated"}
	for _, m := range machines {
		if m.Image != "base" || m.ImageConfig != "" {
			t.Errorf("%s has the image %q with the config %q", m.Name, m.Image, m.ImageConfig)
		}
		want = append(want, m.ImageDigest)
	}
	needed, err := s.Read.BlobsOfMachines(ctx, LocalNode)
	needed = slices.DeleteFunc(needed, func(digest string) bool { return digest == "" })
	slices.Sort(needed)
	if slices.Sort(want); err != nil || !slices.Equal(needed, slices.Compact(want)) {
		t.Errorf("the machines need the blobs %q, %v; want %q", needed, err, want)
	}
	for digest, want := range map[string]bool{"agent of checkpoint": true, "runtime of checkpoint": true, "agent of hibernated": false, "": false} {
		if got, err := s.Read.SavedMemoryNeeds(ctx, SavedMemoryNeedsParams{Digest: digest, Node: LocalNode}); err != nil || got != want {
			t.Errorf("a checkpoint needs %q: %t, %v", digest, got, err)
		}
	}

	saved := Image{Org: DefaultOrg, Name: "team/app:1", Node: LocalNode, Digest: "digest", Disk: "disk", MemoryBytes: 1 << 33}
	must(t, s.Write(ctx, func(q *Queries) error { return q.InsertImage(ctx, InsertImageParams(saved)) }))
	if all, err := s.Read.ListImages(ctx, DefaultOrg); err != nil || !slices.Equal(all, []Image{saved}) {
		t.Errorf("the images are %+v, %v", all, err)
	}
}
