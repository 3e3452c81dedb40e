package setup

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/driver/vm"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/process"
)

// Choice is what the settings isolation and accel come to on this host.
type Choice struct {
	Isolation string `json:"isolation"`
	Reason    string `json:"isolation_reason"`
	Accel     string `json:"accel"`
	// VMRemark follows a reason for vm isolation, where VMs are emulated.
	VMRemark string `json:"-"`
}

// Choose picks vm where KVM works and gvisor elsewhere, unless the settings say.
func Choose(ctx context.Context, s config.Settings, have parts.Set) Choice {
	c := Choice{Isolation: s.Isolation, Reason: "set by the server's isolation setting", Accel: s.Accel}
	kvm := "the accel setting is " + s.Accel
	if s.Accel == config.Auto {
		c.Accel, kvm = config.KVM, "KVM works on this host"
		if err := kvmWorks(ctx, s, have.Kernel); err != nil {
			c.Accel, kvm = config.TCG, err.Error()
		}
	}
	if c.Accel == config.TCG {
		c.VMRemark = "; emulated and slow, because " + kvm
	}
	switch {
	case s.Isolation == config.VM:
		c.Reason += c.VMRemark
	case s.Isolation == config.Auto && c.Accel == config.KVM:
		c.Isolation, c.Reason = config.VM, kvm
	case s.Isolation == config.Auto:
		c.Isolation, c.Reason = config.GVisor, kvm
	}
	return c
}

// kvmAnswer is the outcome of a probe, which holds until the host reboots.
type kvmAnswer struct {
	BootID  string `json:"boot_id"`
	Problem string `json:"problem"`
}

func kvmWorks(ctx context.Context, s config.Settings, kernel blob.Digest) error {
	if !installed("/dev/kvm") {
		return errors.New("this host has no /dev/kvm")
	}
	if !installed(qemuProgram) || kernel == "" {
		return errors.New("QEMU or the guest kernel is not set up")
	}
	boot, err := process.BootID()
	if err != nil {
		return err
	}
	var answer kvmAnswer
	if text, err := os.ReadFile(s.Data.KVMProbe()); err != nil || json.Unmarshal(text, &answer) != nil || answer.BootID != boot {
		answer = kvmAnswer{BootID: boot}
		if err := vm.ProbeKVM(ctx, blob.Open(s.Data.Blobs()).Path(kernel)); err != nil {
			answer.Problem = err.Error()
		}
		if text, err := json.Marshal(answer); err == nil && ctx.Err() == nil {
			_ = atomicfile.Write(s.Data.KVMProbe(), text, 0o644) // at worst, the next start probes again
		}
	}
	if answer.Problem != "" {
		return errors.New(answer.Problem)
	}
	return nil
}
