package proc

import (
	"cmp"
	"log"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// growthPerCPU is the fastest that one CPU is taken to fill fresh memory, in
	// bytes per second.
	growthPerCPU = 2 << 30
	// overshoot is how far use may pass the limit between two looks. The host
	// allows a sandbox at least twice as much.
	overshoot = 256 << 20
	// lastResort is what processes may use when files in memory have taken the whole
	// limit. It lets a command delete them.
	lastResort = 16 << 20

	minLook, maxLook = 5 * time.Millisecond, 500 * time.Millisecond
)

// Guard stands in for the OOM killer that gVisor lacks, and for a process limit
// that binds root. Reaching either of the host's limits ends the whole sandbox.
type Guard struct {
	spawner *Spawner
	cgroups *SandboxCgroups
	limit   atomic.Int64
	changed chan struct{}
	// scratch lists the mount points of the filesystems that live in memory.
	scratch []string
}

// NewGuard starts a guard, which runs as long as the process does. It
// kills nothing until it has a limit.
func NewGuard(spawner *Spawner, cgroups *SandboxCgroups, scratch ...string) *Guard {
	g := &Guard{spawner: spawner, cgroups: cgroups, scratch: scratch, changed: make(chan struct{}, 1)}
	go g.run()
	return g
}

// LimitMemory sets the use beyond which the largest process is killed; zero is none.
func (g *Guard) LimitMemory(bytes int64) {
	if g.limit.Swap(bytes) != bytes {
		select {
		case g.changed <- struct{}{}:
		default:
		}
	}
}

func (g *Guard) run() {
	var lastStored int64 // at the last look, if that was over the limit
	for {
		g.spawner.reaper.AwaitChild()
		g.checkProcesses()
		wait := maxLook
		if limit := g.limit.Load(); limit > 0 {
			used := memoryInUse(limit)
			if used <= limit {
				lastStored = 0
			} else if stored := g.stored(); (stored > lastStored || used-stored > lastResort) && g.spawner.killLargest(0) {
				lastStored = g.stored()
				continue
			} else {
				lastStored = stored
			}
			wait = nextLook(limit-used, runtime.NumCPU())
		}
		select {
		case <-time.After(wait):
		case <-g.changed:
		}
	}
}

// stored returns the size of the files in memory, which no kill frees. Their
// filesystems cannot shrink, so they may be larger than a limit set since the boot.
func (g *Guard) stored() (bytes int64) {
	for _, dir := range g.scratch {
		var fs unix.Statfs_t
		if unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC {
			bytes += int64(fs.Blocks-fs.Bfree) * fs.Bsize
		}
	}
	return bytes
}

// nextLook is how long what is left lasts at the fastest growth.
func nextLook(left int64, cpus int) time.Duration {
	seconds := float64(left+overshoot) / float64(int64(cpus)*growthPerCPU)
	return min(max(time.Duration(seconds*float64(time.Second)), minLook), maxLook)
}

// memoryInUse returns the memory that the host cannot reclaim, or a larger
// figure while that is well under the limit.
func memoryInUse(limit int64) int64 {
	// sysinfo is cheap, but counts mapped files and stops at the total.
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil && info.Freeram > 0 {
		if used := int64(info.Totalram-info.Freeram) * int64(info.Unit); used < limit/4*3 {
			return used
		}
	}
	// gVisor scans its pages for this file, and counts tmpfs in AnonPages.
	var buf [4096]byte
	meminfo, _ := readSmall("/proc/meminfo", buf[:]) // unreadable counts as unused
	return field(meminfo, "AnonPages:") << 10
}

// killLargest reports whether there was a process of at least that many bytes to kill.
func (s *Spawner) killLargest(least int64) bool {
	entries := snapshot()
	if len(entries) == 0 {
		return false
	}
	victim := slices.MaxFunc(entries, func(a, b entry) int { return cmp.Compare(a.residentPages, b.residentPages) })
	size := victim.residentPages * int64(os.Getpagesize())
	if size < least {
		return false
	}
	// Only a live process tells its command. Stopping it meanwhile would make a
	// parent such as sudo stop too, for good.
	s.blame(Memory, func(p *Process) bool { return slices.Contains(p.Descendants(), victim.pid) })
	_ = syscall.Kill(victim.pid, syscall.SIGKILL) // it may have ended
	log.Printf("out of memory: killed process %d, which held %d MiB", victim.pid, size>>20)
	// Its memory counts until it is gone, and must not cost another its life.
	Poll(2*time.Second, func() bool {
		_, alive := readEntry(victim.pid)
		return !alive
	})
	return true
}

// checkProcesses kills the fullest command once the limit is clearly passed.
func (g *Guard) checkProcesses() {
	limit := int(g.cgroups.limit.Load())
	if limit == 0 || g.cgroups.count() <= limit+reserveOf(limit) {
		return
	}
	g.spawner.purging.Lock()
	defer g.spawner.purging.Unlock()
	// Behind a fork bomb, each of our system calls waits its turn among hundreds of
	// processes. So the first one stops them all, parents together with children.
	_ = syscall.Kill(-1, syscall.SIGSTOP) // fails only if there is nobody
	defer func() { _ = syscall.Kill(-1, syscall.SIGCONT) }()
	if group := g.cgroups.fullest(); group != "" {
		g.spawner.blame(Processes, func(p *Process) bool { return p.cgroup == group })
		killAll(func() []int { return cgroupMembers(group) })
		log.Printf("out of processes: killed those in %s", group)
	}
}

// blame notes on a command the limit that its processes are killed for.
func (s *Spawner) blame(limit Limit, guilty func(*Process) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.running {
		if guilty(p) {
			p.mu.Lock()
			p.exceeded = limit
			p.mu.Unlock()
			return
		}
	}
}
