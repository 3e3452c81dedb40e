package traffic

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func signedBy(token string) signature {
	const before = "a:read::"
	sum := sha256.Sum256([]byte(before + token))
	return signature{digest: sum[:], before: before}
}

func TestGuessesShareOneDerivation(t *testing.T) {
	signers, derivations := []signer{{"one", "1"}}, 0
	x := newSignerIndex(func() []signer { derivations++; return signers })
	find := func(token, want string) {
		t.Helper()
		if s, err := x.find(t.Context(), signedBy(token)); s.sandboxID != want || errors.Is(err, errBadSignature) != (want == "") {
			t.Errorf("%s leads to %q, %v", token, s.sandboxID, err)
		}
	}
	find("1", "one")
	find("1", "one")
	if derivations != 1 {
		t.Errorf("a known token took %d derivations", derivations)
	}
	signers = append(signers, signer{"two", "2"})
	find("2", "two")
	find("3", "")

	stale := x.begun.Load()
	var guesses sync.WaitGroup
	for range 100 {
		guesses.Go(func() { x.after(stale) })
	}
	if guesses.Wait(); derivations != int(stale)+1 {
		t.Errorf("guesses that came together took %d derivations", derivations-int(stale))
	}
}

func TestGuessesTakeABoundedShareOfTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = 10 * time.Millisecond
		var spent time.Duration
		x := newSignerIndex(func() []signer { time.Sleep(cost); spent += cost; return []signer{{"one", "1"}} })
		for start := time.Now(); time.Since(start) < time.Minute; {
			if _, err := x.find(t.Context(), signedBy("guess")); !errors.Is(err, errBadSignature) {
				t.Fatal(err)
			}
		}
		if spent > time.Minute/20 {
			t.Errorf("a minute of guesses derived tokens for %s", spent)
		}

		x.turn <- struct{}{} // as another search does
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if _, err := x.find(ctx, signedBy("1")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a search beside another ended with %v", err)
		}
	})
}
