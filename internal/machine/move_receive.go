package machine

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// receiveService is a stream of orders from a node that is giving a group to this one. Each
// gets a receipt. Only the database decides whose the group is, so it may break at any time.
const receiveService = "receive"

// order has some of its fields set.
type order struct {
	// Isolations and MemoryBytes are what the group needs of the node.
	Isolations  []string `json:"isolations,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	Fetch       []cargo  `json:"fetch,omitempty"`
	// Arrive follows the commit.
	Arrive groupIDs `json:"arrive,omitzero"`
}

// cargo is the files of one machine or volume. Each disk is much like the one before it.
type cargo struct {
	Owner string      `json:"owner"`
	Files [][2]string `json:"files"` // areas and ids
}

func (c *cargo) add(files ...file) {
	for _, f := range files {
		c.Files = append(c.Files, [2]string{string(f.area), f.id})
	}
}

type groupIDs struct {
	Machines []Ref    `json:"machines"`
	Volumes  []string `json:"volumes"`
}

func (g Group) ids() (ids groupIDs) {
	for _, row := range g.machines {
		ids.Machines = append(ids.Machines, infoOf(row).Ref())
	}
	for _, row := range g.volumes {
		ids.Volumes = append(ids.Volumes, row.ID)
	}
	return ids
}

type receipt struct {
	Kind    fault.Kind `json:"error,omitempty"`
	Message string     `json:"message,omitempty"`
	// Machines answers Arrive, by name.
	Machines map[string]landing `json:"machines,omitempty"`
}

type landing struct {
	State State  `json:"state"`
	Note  string `json:"note,omitempty"`
}

// target is the stream, as the giver has it.
type target struct {
	node     string
	stream   *cluster.Stream
	receipts *json.Decoder
}

func (mg *Manager) dialTarget(ctx context.Context, node string) (*target, error) {
	stream, err := mg.moves.cluster.Dial(ctx, node, receiveService, nil)
	if err != nil && fault.KindOf(err) == fault.Internal {
		return nil, errTargetLost(node)
	} else if err != nil {
		return nil, err
	}
	return &target{node, stream, json.NewDecoder(stream)}, nil
}

func errTargetLost(node string) error {
	return fault.New(fault.Unavailable, "the connection to the node %s broke, so nothing has moved; try again, and see: roost node list", node)
}

func (t *target) close() { t.stream.NetConn().Close() }

func (t *target) ask(ctx context.Context, o order) (r receipt, _ error) {
	defer context.AfterFunc(ctx, t.close)()
	if json.NewEncoder(t.stream).Encode(o) != nil || t.receipts.Decode(&r) != nil {
		return r, errTargetLost(t.node)
	} else if r.Kind != "" {
		return r, fault.New(r.Kind, "nothing has moved, because on the node %s: %s", t.node, r.Message)
	}
	return r, nil
}

type receiver struct{ mg *Manager }

// reception is one stream, as the taker has it.
type reception struct {
	mg *Manager
	// fetched has the pool's files that it has brought, and latest the copy of each disk that
	// changes. Both are by their owners' ids.
	fetched map[string][]file
	latest  map[string]store.ArchivedFile
	holds   []func()
}

func (rc receiver) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	stream, err := cluster.Accept(w)
	if err != nil {
		return
	}
	defer stream.Close()
	mg := rc.mg
	r := &reception{mg: mg, fetched: map[string][]file{}, latest: map[string]store.ArchivedFile{}}
	_ = mg.detached(func() error { // fails only at the server's end
		r.serve(stream)
		return nil
	})(context.Background())
}

func (r *reception) serve(stream *cluster.Stream) {
	ctx, cancel := context.WithCancel(r.mg.closing)
	defer cancel()
	defer r.end(r.mg.closing)
	orders := make(chan order)
	go func() {
		defer cancel()
		for lines := json.NewDecoder(stream); ; {
			var o order
			if lines.Decode(&o) != nil {
				return
			}
			select {
			case orders <- o:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		select {
		case o := <-orders:
			_ = json.NewEncoder(stream).Encode(r.answer(ctx, o)) // the reader finds out too
		case <-ctx.Done():
			return
		}
	}
}

func (r *reception) answer(ctx context.Context, o order) receipt {
	err := r.admit(ctx, o)
	for i := 0; err == nil && i < len(o.Fetch); i++ {
		err = r.fetch(ctx, o.Fetch[i])
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return receipt{Kind: f.Kind, Message: f.Message}
	} else if err != nil {
		if ctx.Err() == nil {
			r.mg.cfg.Log.Error("cannot receive a move", "error", err)
		}
		return receipt{Kind: fault.Internal, Message: "the server failed; its log has the cause"}
	}
	return receipt{Machines: r.mg.arrive(ctx, o.Arrive)}
}

func (r *reception) admit(ctx context.Context, o order) error {
	for _, isolation := range o.Isolations {
		if _, err := r.mg.runtimeFor(isolation); err != nil {
			return err
		}
	}
	if o.MemoryBytes > 0 && !r.mg.makeMemory(ctx, o.MemoryBytes) {
		return fault.New(fault.Unavailable, "the %s of memory that are in use would not fit; choose another node with --to", showBytes(o.MemoryBytes))
	}
	return nil
}

// fetch passes over the files that the bucket lacks, which are newer than the order.
func (r *reception) fetch(ctx context.Context, c cargo) error {
	mg, base := r.mg, r.latest[c.Owner]
	for i, name := range c.Files {
		f := file{disk.Area(name[0]), name[1]}
		row, err := archived(ctx, mg.cfg.Store.Read, f)
		switch {
		case err != nil || row.Ref == "":
		case f.area == blobArea:
			r.holds = append(r.holds, mg.holdBlobs(store.Image{Agent: f.id}))
			err = mg.fetch(ctx, f, nil)
		case !mg.onHost(f):
			r.fetched[c.Owner] = append(r.fetched[c.Owner], f)
			err = r.fetchOn(ctx, f, row, base)
		}
		if err != nil {
			return err
		}
		if f.area == disk.Disks && row.Ref != "" {
			if base = row; i == 0 {
				r.latest[c.Owner] = row
			}
		}
	}
	return nil
}

// fetchOn takes a base that the database may have forgotten, as it does a copy that is replaced.
func (r *reception) fetchOn(ctx context.Context, f file, row, base store.ArchivedFile) error {
	mg := r.mg
	if f.area != disk.Disks {
		base = store.ArchivedFile{}
	}
	release, err := mg.claimSpace(ctx, "take a move", lowSpace, max(row.Bytes-base.Bytes, 0))
	if err != nil {
		return err
	}
	defer release()
	if err := mg.get(ctx, row, mg.pathOf(f), base); err != nil && ctx.Err() == nil && mg.named(ctx, f) {
		mg.cfg.Log.Error("cannot fetch from the object store", "area", f.area, "id", f.id, "error", err)
		return mg.explainFetch(ctx, row, err)
	}
	return ctx.Err()
}

// end removes the files that this node has no use for. It waits for the database, whose
// absence may be what ended the move.
func (r *reception) end(ctx context.Context) {
	for _, release := range r.holds {
		defer release()
	}
	for owner, files := range r.fetched {
		for r.mg.dropUnlessOwn(ctx, owner, files) != nil {
			if !waitUntil(ctx, time.Now().Add(rewriteEvery)) {
				return // the next start sweeps them
			}
		}
	}
}

// dropUnlessOwn removes files of a machine or a volume, but for those that this node's records
// name. It fails only if it cannot read them.
func (mg *Manager) dropUnlessOwn(ctx context.Context, owner string, files []file) error {
	mg.moves.arriving.Lock()
	defer mg.moves.arriving.Unlock()
	machine, machineErr := mg.cfg.Store.Read.GetMachine(ctx, owner)
	volume, volumeErr := mg.cfg.Store.Read.GetVolumeByID(ctx, owner)
	if err := errors.Join(unlessNotFound(machineErr), unlessNotFound(volumeErr)); err != nil {
		return err
	}
	own := machine.Node == mg.node() || volume.Node == mg.node()
	for _, f := range files {
		if own && mg.named(ctx, f) {
			continue
		}
		if err := mg.cfg.Pool.Remove(f.area, f.id); err != nil {
			mg.cfg.Log.Error("cannot clean up", "error", err)
		}
	}
	return nil
}
