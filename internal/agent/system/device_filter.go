package system

import (
	"errors"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// deviceFilter is a program on a cgroup that judges each opening of a device. It
// is a few fixed instructions, for which an eBPF library would double the agent.
type deviceFilter struct{ attached bool }

// instruction is the kernel's struct bpf_insn.
type instruction struct {
	code, registers uint8
	offset          int16
	constant        int32
}

// filterProgram allows terminals and the devices at the given paths.
func filterProgram(paths []string) []instruction {
	const (
		load, and   = unix.BPF_LDX | unix.BPF_MEM | unix.BPF_W, unix.BPF_ALU | unix.BPF_AND
		skipUnless  = unix.BPF_JMP | unix.BPF_JNE
		set, exit   = unix.BPF_ALU64 | unix.BPF_MOV, unix.BPF_JMP | unix.BPF_EXIT
		fromContext = 1 << 4 // the source is register 1, a struct bpf_cgroup_dev_ctx

		kind, major, minor = 2, 3, 4 // registers
		terminalMajor      = 136
	)
	allow := []instruction{{code: set, constant: 1}, {code: exit}}
	program := append([]instruction{
		{load, fromContext | kind, 0, 0}, {and, kind, 0, 0xffff},
		{load, fromContext | major, 4, 0}, {load, fromContext | minor, 8, 0},
		{skipUnless, kind, 3, unix.BPF_DEVCG_DEV_CHAR}, {skipUnless, major, 2, terminalMajor},
	}, allow...)
	for _, path := range paths {
		var st unix.Stat_t
		_ = unix.Stat(path, &st) // one that is missing has no type
		wanted, ok := map[uint32]int32{unix.S_IFCHR: unix.BPF_DEVCG_DEV_CHAR, unix.S_IFBLK: unix.BPF_DEVCG_DEV_BLOCK}[st.Mode&unix.S_IFMT]
		if ok {
			program = slices.Concat(program, []instruction{
				{skipUnless, kind, 4, wanted},
				{skipUnless, major, 3, int32(unix.Major(st.Rdev))},
				{skipUnless, minor, 2, int32(unix.Minor(st.Rdev))},
			}, allow)
		}
	}
	return append(program, instruction{code: set}, instruction{code: exit})
}

func bpf[T any](command uintptr, attributes *T) (int, error) {
	result, _, errno := unix.Syscall(unix.SYS_BPF, command, uintptr(unsafe.Pointer(attributes)), unsafe.Sizeof(*attributes))
	if errno != 0 {
		return 0, os.NewSyscallError("bpf", errno)
	}
	return int(result), nil
}

func loadFilter(program []instruction) (int, error) {
	attributes := struct {
		kind, count           uint32
		instructions, license unsafe.Pointer
	}{unix.BPF_PROG_TYPE_CGROUP_DEVICE, uint32(len(program)), unsafe.Pointer(&program[0]), unsafe.Pointer(new(byte))}
	return untilVerified(func() (int, error) { return bpf(unix.BPF_PROG_LOAD, &attributes) })
}

// untilVerified repeats a load for as long as it says EAGAIN, as the kernel's verifier
// does when any signal arrives.
func untilVerified(load func() (int, error)) (int, error) {
	for {
		if fd, err := load(); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// set replaces or removes the filter of the cgroup at path.
func (f *deviceFilter) set(path string, want wire.Confinement) error {
	if !want.LimitDevices && !f.attached {
		return nil
	}
	group, err := os.Open(path)
	if err != nil {
		return err
	}
	defer group.Close()
	attachment := struct{ target, program, kind uint32 }{target: uint32(group.Fd()), kind: unix.BPF_CGROUP_DEVICE}
	command := uintptr(unix.BPF_PROG_DETACH)
	if want.LimitDevices {
		fd, err := loadFilter(filterProgram(slices.Concat(basicDevices, want.Devices)))
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		command, attachment.program = unix.BPF_PROG_ATTACH, uint32(fd)
	}
	if _, err := bpf(command, &attachment); err != nil {
		return err
	}
	f.attached = want.LimitDevices
	return nil
}
