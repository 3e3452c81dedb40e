package machine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/image/rootfs"
	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/store"
)

// importedImage stands for the name of a base that came with its machine. No image can have it.
const importedImage = "(imported)"

const importVerb = "import a machine"

// ImportOptions says what becomes of a file.
type ImportOptions struct {
	// Admit gets the options that the file asks for, and returns the name and the options that
	// the machine gets. An egress policy among them only narrows the organization's.
	Admit func(exportfile.Manifest, Options) (name string, _ Options, _ error)
	// PackImage makes a base of an untrusted tar, in a Workspace that lasts until done.
	PackImage func(ctx context.Context, tar io.Reader) (file string, done func(), _ error)
	// MayAddImages lets the file's image name the package hosts that an egress policy's
	// "defaults" allows, as any image that the caller could add would.
	MayAddImages bool
}

// importing is one Import in the making.
type importing struct {
	scratch
	mg    *Manager
	file  *exportfile.Reader
	model store.Machine
	// releases give up the image, the policy and the space that are held for the machine.
	releases []func()
}

// Import makes a machine of an untrusted file of the package exportfile, and boots it.
// Nothing is recorded until all of the file has been read and found good.
func (mg *Manager) Import(ctx context.Context, org string, source io.Reader, o ImportOptions) (Info, error) {
	ctx, leave, err := mg.enterTransfer(ctx, org, "imports")
	if err != nil {
		return Info{}, err
	}
	defer leave()
	i := &importing{mg: mg}
	defer func() {
		i.close(ctx)
		for _, release := range i.releases {
			release()
		}
		mg.collect()
	}()
	if i.file, err = exportfile.Open(source); err != nil {
		return Info{}, err
	}
	name, err := i.prepare(ctx, org, o)
	if ctx.Err() != nil {
		return Info{}, context.Cause(ctx)
	} else if err != nil {
		return Info{}, err
	}
	infos, err := mg.bear(context.WithoutCancel(ctx), i.model, []string{name}, func(ctx context.Context, born []*machine) error {
		return born[0].launchCopy(ctx, capture{disk: i.row.Disk})
	})
	if err != nil {
		return Info{}, err
	}
	return infos[0], nil
}

// prepare makes the machine's model, its base and its disk.
func (i *importing) prepare(ctx context.Context, org string, o ImportOptions) (name string, _ error) {
	mg, manifest := i.mg, i.file.Manifest
	from, options, err := importOptions(manifest)
	if err != nil {
		return "", err
	}
	if name, options, err = o.Admit(manifest, options); err != nil {
		return "", err
	}
	if i.model, err = mg.describe(options, from); err != nil {
		return "", err
	}
	i.model.Org = org
	if err := mg.mayBear(ctx, i.model, name); err != nil {
		return "", err
	}
	known, err := i.findBase(ctx, manifest.Image.Digest)
	if err == nil && known == nil {
		err = i.takeBase(ctx, o)
	}
	if err != nil {
		return "", err
	}
	if err := i.open(mg, i.model, "imp"); err != nil {
		return "", err
	}
	base, err := mg.bases.Mount(ctx, i.run.spec.Image)
	if err != nil {
		return "", err
	}
	if err := i.setPackageHosts(base, known, o.MayAddImages); err != nil {
		return "", err
	}
	if err := i.fillDisk(ctx, base); err != nil {
		return "", err
	}
	ref, release, err := mg.keepPolicy(ctx, options.Egress)
	if err != nil {
		return "", err
	}
	i.model.Egress, i.releases = ref, append(i.releases, release)
	return name, nil
}

// mayBear refuses before the upload what bear would refuse after it.
func (mg *Manager) mayBear(ctx context.Context, model store.Machine, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if _, err := mg.find(Ref{Org: model.Org, Name: name}); err == nil {
		return fault.New(fault.Conflict, "machine %q already exists; give another name, as in: roost import FILE %[1]s-2", name)
	}
	if err := cmp.Or(mg.needSpace(ctx, importVerb, lowSpace), mg.needDisk(ctx, model.Org, importVerb)); err != nil {
		return err
	}
	mg.mu.Lock()
	defer mg.mu.Unlock()
	if err := mg.admitMakerLocked(model, []string{name}); err != nil {
		return err
	}
	return mg.cfg.Meter.Refused(model.Org, mg.admitRunningLocked(model.Org, 1))
}

// findBase takes the base from an image that has it already, if the organization could
// create a machine from that. The file's word for a digest gets it no other's.
func (i *importing) findBase(ctx context.Context, digest string) (*store.Image, error) {
	has := func(row store.Image) bool { return digest != "" && row.Digest == digest && !isTemplate(row) }
	all, err := i.mg.imageRows(ctx, i.model.Org)
	at := slices.IndexFunc(all, has)
	if err != nil || at < 0 {
		return nil, err
	}
	row, release, err := i.mg.useImage(ctx, Ref{Org: i.model.Org, Name: all[at].Name})
	if err != nil {
		return nil, nil //nolint:nilerr // it has just gone, and the file has it too
	}
	if i.releases = append(i.releases, release); !has(row) {
		return nil, nil
	}
	i.model.Image, i.model.ImageDigest = row.Name, row.Digest
	return &row, nil
}

// takeBase makes a base of the file's image. It has no name, and lasts as long as a
// machine or a template has it.
func (i *importing) takeBase(ctx context.Context, o ImportOptions) error {
	return i.file.ReadImage(func(tar io.Reader) error {
		file, done, err := o.PackImage(ctx, tar)
		if err != nil {
			return err
		}
		defer done()
		made, err := os.Stat(file)
		if err != nil {
			return err
		}
		if err := i.claim(ctx, made.Size()); err != nil {
			return err
		}
		sealed, err := blob.Seal(file)
		if err != nil {
			return err
		}
		i.model.ImageDigest = string(sealed.Digest)
		i.mg.images.mu.Lock()
		defer i.mg.images.mu.Unlock()
		i.releases = append(i.releases, i.mg.holdImageLocked(&store.Image{Digest: i.model.ImageDigest}))
		return i.mg.cfg.Blobs.Move(sealed)
	})
}

// claim counts bytes against the organization's limit, until the machine has them.
func (i *importing) claim(ctx context.Context, bytes int64) error {
	done, err := i.mg.claimDisk(ctx, i.model.Org, importVerb, bytes)
	if err == nil {
		i.releases = append(i.releases, done)
	}
	return err
}

// setPackageHosts takes them only from an image that the caller could have used or added.
func (i *importing) setPackageHosts(base string, known *store.Image, mayAdd bool) error {
	config := decode[image.Config](i.model.ImageConfig)
	env := config.Env
	if known != nil {
		env = decode[image.Config](known.Config).Env
	}
	if config.PackageHosts = []string{}; known != nil || mayAdd {
		inFiles, err := image.HostsInTree(base)
		if err != nil {
			return err
		}
		config.PackageHosts = image.PackageHosts(env, inFiles)
	}
	i.model.ImageConfig = encode(config)
	return nil
}

// fillDisk makes the file's changes on a new disk. The host has formatted that and no
// guest has seen it, so the host may mount it whatever the machine's boundary.
func (i *importing) fillDisk(ctx context.Context, base string) error {
	mounted, size := i.run.overlay, i.model.DiskBytes
	if err := i.mg.cfg.Pool.NewDisk(ctx, i.row.Disk, size); err != nil {
		return err
	}
	if err := mounted.Mount(ctx, base, i.run.spec.Disk); err != nil {
		return err
	}
	claimed, err := usedIn(mounted.Root())
	if err != nil {
		return err
	}
	limits := rootfs.Limits{Bytes: maxTarBytes(size), Entries: int(size / overlay.BlockSize), Check: func() error {
		used, err := usedIn(mounted.Root())
		if err == nil && used > claimed {
			err, claimed = i.claim(ctx, used-claimed), used
		}
		return cmp.Or(err, i.mg.needSpace(ctx, importVerb, lowSpace))
	}}
	err = i.file.ReadChanges(func(tar io.Reader) error {
		attributes, err := rootfs.ApplyChanges(ctx, mounted.Root(), mounted.Upper(), tar, limits)
		if err != nil {
			return err
		}
		return image.Mend(mounted.Root(), attributes)
	})
	switch {
	case errors.Is(err, rootfs.ErrNoRoom), errors.Is(err, unix.ENOSPC), fault.KindOf(err) == fault.TooLarge:
		return fault.New(fault.TooLarge, "the machine's files do not fit on a disk of %s; give it a larger one with --disk", showBytes(size))
	case err != nil:
		return err
	}
	return cmp.Or(limits.Check(), mounted.Unmount())
}

func usedIn(dir string) (int64, error) {
	var fs unix.Statfs_t
	err := unix.Statfs(dir, &fs)
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize, err
}
