package traffic

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// signerIndex finds the signer of a URL that names no sandbox, which takes a try of every token.
// Strangers may ask for that as often as they like. So the tokens are kept, and a guess costs at
// most two short hashes for each; guesses take turns on one processor; and deriving the tokens
// anew takes a bounded share of another.
type signerIndex struct {
	derive func() []signer
	// turn is held during a search.
	turn   chan struct{}
	latest atomic.Pointer[derivation]
	// begun counts the derivations.
	begun atomic.Int64

	deriving  sync.Mutex
	notBefore time.Time
}

type derivation struct {
	number  int64
	signers []signer
}

func newSignerIndex(derive func() []signer) *signerIndex {
	return &signerIndex{derive: derive, turn: make(chan struct{}, 1)}
}

// find may return a signer that has ended since.
func (x *signerIndex) find(ctx context.Context, sig signature) (signer, error) {
	stale := x.begun.Load()
	if known := x.latest.Load(); known != nil {
		if s, err := x.search(ctx, sig, known.signers); !errors.Is(err, errBadSignature) {
			return s, err
		}
	}
	return x.search(ctx, sig, x.after(stale))
}

func (x *signerIndex) search(ctx context.Context, sig signature, signers []signer) (signer, error) {
	done, err := awaitTurn(ctx, x.turn)
	if err != nil {
		return signer{}, err
	}
	defer done()
	return sig.among(signers)
}

// after returns the result of a later derivation than stale, which so has every token that
// had been given out by then. All who wait for one share it.
func (x *signerIndex) after(stale int64) []signer {
	const restPerWork, maxRest = 20, time.Second
	x.deriving.Lock()
	defer x.deriving.Unlock()
	if known := x.latest.Load(); known != nil && known.number > stale {
		return known.signers
	}
	time.Sleep(time.Until(x.notBefore))
	start, number := time.Now(), x.begun.Add(1)
	signers := x.derive()
	x.latest.Store(&derivation{number, signers})
	x.notBefore = time.Now().Add(min(restPerWork*time.Since(start), maxRest))
	return signers
}
