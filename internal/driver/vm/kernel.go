package vm

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/atomicfile"
)

// KernelRecipe changes whenever BuildKernel begins to make a different bundle.
const KernelRecipe = "debian13-cloud-1"

// bootModules are what the guest needs before it has a root. Their
// dependencies come with them.
var bootModules = []string{"virtio_mmio", "virtio_blk", "virtio_net", "erofs", "overlay"}

// BuildKernel writes a kernel bundle to dest, from Debian 13's cloud kernel,
// and reports progress to log. It needs root, and the host's mmdebstrap,
// debian-archive-keyring and erofs-utils packages.
func BuildKernel(ctx context.Context, dest string, log io.Writer) (err error) {
	if err := checkArchitecture(); err != nil {
		return err
	}
	// Not beside dest, since apt's own user has to reach the directory.
	root, err := os.MkdirTemp("", "roost-kernel-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()
	tree := &kernelTree{root: root, log: log}
	if err := tree.fetch(ctx); err != nil {
		return fmt.Errorf("fetch the kernel package: %w", err)
	}
	kernel, err := tree.kernel(ctx)
	if err != nil {
		return fmt.Errorf("decompress the kernel: %w", err)
	}
	modules, err := tree.modulesImage(ctx)
	if err != nil {
		return fmt.Errorf("pack the kernel's modules: %w", err)
	}
	boot, err := tree.bootArchive(ctx)
	if err != nil {
		return fmt.Errorf("pack the boot modules: %w", err)
	}
	var out bytes.Buffer
	if err := writeBundle(&out, kernel, boot, modules); err != nil {
		return err
	}
	return atomicfile.Write(dest, out.Bytes(), 0o644)
}

// kernelTree is the unpacked kernel package, with Debian's own tools for it.
type kernelTree struct {
	root    string
	release string
	log     io.Writer
}

func (t *kernelTree) modulesDir() string { return "/usr/lib/modules/" + t.release }

func (t *kernelTree) fetch(ctx context.Context) error {
	if err := os.Chmod(t.root, 0o755); err != nil {
		return err
	}
	// The extract variant runs no maintainer script and mounts nothing.
	err := t.runOnHost(ctx, "mmdebstrap", "--variant=extract", "--architectures=amd64",
		"--include=linux-image-cloud-amd64,kmod,zstd,liblzma5,busybox-static", "trixie", t.root)
	if err != nil {
		return err
	}
	for _, dir := range []string{"lib", "lib64"} {
		if err := os.Symlink("usr/"+dir, filepath.Join(t.root, dir)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	releases, err := os.ReadDir(t.root + "/usr/lib/modules")
	if err != nil {
		return err
	}
	if len(releases) != 1 {
		return fmt.Errorf("found %d kernels, want one", len(releases))
	}
	t.release = releases[0].Name()
	return nil
}

func (t *kernelTree) runOnHost(ctx context.Context, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = t.log, t.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// run runs one of the tree's programs inside it, and returns its output.
func (t *kernelTree) run(ctx context.Context, input []byte, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: t.root}
	cmd.Dir, cmd.Env = "/", []string{}
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.log
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return out, nil
}

// kernel returns the ELF image, which QEMU enters directly.
func (t *kernelTree) kernel(ctx context.Context) ([]byte, error) {
	image, err := os.ReadFile(t.root + "/boot/vmlinuz-" + t.release)
	if err != nil {
		return nil, err
	}
	payload, err := bzImagePayload(image)
	if err != nil {
		return nil, err
	}
	return t.run(ctx, payload, "/usr/bin/zstd", "--decompress", "--stdout")
}

// bzImagePayload finds the compressed kernel by the x86 boot protocol's header.
func bzImagePayload(image []byte) ([]byte, error) {
	const (
		setupSectors  = 0x1f1
		signature     = 0x202
		payloadOffset = 0x248
		payloadLength = 0x24c
		sizeSuffix    = 4 // the decompressed size follows the stream
	)
	if len(image) < payloadLength+4 || !bytes.HasPrefix(image[signature:], []byte("HdrS")) {
		return nil, errors.New("not a bzImage")
	}
	start := (int(image[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(image[payloadOffset:]))
	end := start + int(binary.LittleEndian.Uint32(image[payloadLength:])) - sizeSuffix
	if end < start || end > len(image) {
		return nil, errors.New("the bzImage is cut short")
	}
	return image[start:end], nil
}

// modulesImage indexes the modules and packs them with a static modprobe.
func (t *kernelTree) modulesImage(ctx context.Context) ([]byte, error) {
	if _, err := t.run(ctx, nil, "/usr/sbin/depmod", t.release); err != nil {
		return nil, err
	}
	dir, image := t.root+t.modulesDir(), t.root+"/modules.erofs"
	// BusyBox acts as the program whose name it is called by.
	if err := os.Link(t.root+"/usr/bin/busybox", filepath.Join(dir, vminit.Modprobe)); err != nil {
		return nil, err
	}
	if err := t.runOnHost(ctx, "mkfs.erofs", "--quiet", "--all-root", "-T0", "-U00000000-0000-0000-0000-000000000000", image, dir); err != nil {
		return nil, err
	}
	return os.ReadFile(image)
}

// bootArchive returns the boot modules as cpio entries, decompressed since an
// emulated guest is slow at that.
func (t *kernelTree) bootArchive(ctx context.Context) ([]byte, error) {
	dependencies, err := os.ReadFile(t.root + t.modulesDir() + "/modules.dep")
	if err != nil {
		return nil, err
	}
	files, err := loadOrder(string(dependencies), bootModules)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	if err := writeCPIO(&archive, vminit.BootModules, unix.S_IFDIR|0o755, nil); err != nil {
		return nil, err
	}
	for i, file := range files {
		module, err := t.run(ctx, nil, "/usr/bin/busybox", "xzcat", path.Join(t.modulesDir(), file))
		if err != nil {
			return nil, err
		}
		name := fmt.Sprintf("%s/%02d-%s", vminit.BootModules, i, strings.TrimSuffix(path.Base(file), ".xz"))
		if err := writeCPIO(&archive, name, unix.S_IFREG|0o644, module); err != nil {
			return nil, err
		}
	}
	return archive.Bytes(), nil
}

// loadOrder lists the files of the named modules, each after those it needs.
// A line of modules.dep has a module and then all it needs, last to load first.
func loadOrder(modulesDep string, names []string) ([]string, error) {
	chains := make(map[string][]string)
	for line := range strings.Lines(modulesDep) {
		file, needs, _ := strings.Cut(line, ":")
		name, _, _ := strings.Cut(path.Base(file), ".")
		chains[name] = append([]string{file}, strings.Fields(needs)...)
	}
	var order []string
	for _, name := range names {
		if chains[name] == nil {
			return nil, fmt.Errorf("the kernel has no module %s", name)
		}
		for _, file := range slices.Backward(chains[name]) {
			if !slices.Contains(order, file) {
				order = append(order, file)
			}
		}
	}
	return order, nil
}
