// Spends its time in a function that is too large for the compiler to inline without a profile.
package main

var sink uint64

func scramble(x uint64) uint64 {
	for i := 0; i < 8; i++ {
		x ^= x<<13 + x>>3 + 1
		x ^= x>>7 + x<<5 + 2
		x ^= x<<17 + x>>11 + 3
		x ^= x>>19 + x<<2 + 4
		x ^= x<<23 + x>>29 + 5
		x ^= x>>31 + x<<9 + 6
		x ^= x<<37 + x>>41 + 7
		x ^= x>>43 + x<<4 + 8
	}
	return x
}

// The compiler inlines this into main, so its start line comes from the table of inlined calls.
func step() {
	sink = scramble(sink)
}

func main() {
	for {
		step()
	}
}
