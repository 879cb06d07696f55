package schema

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDigestsTellAFlippedBitFromOtherDamage(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, length := range []int{1, 8, 13, 256, BlockSize} {
		sent, other := make([]byte, length), make([]byte, length)
		_, _ = random.Read(sent)
		for bit := range 8 * length {
			got := slices.Clone(sent)
			got[bit/8] ^= 1 << (bit % 8)
			if !DigestsDifferByABit(Digest(sent, 0), Digest(got, 0)) {
				t.Fatalf("bit %d of %d bytes does not show as one", bit, length)
			}
			_, _ = random.Read(other)
			if length > 1 && DigestsDifferByABit(Digest(sent, 0), Digest(other, 0)) {
				t.Fatalf("%d other bytes show as a flipped bit", length)
			}
		}
	}
}
