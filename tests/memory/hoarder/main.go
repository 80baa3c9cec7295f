// For each line of its input, hoarder keeps some more memory, collects its garbage, and writes its own
// heap profile to the file that the line names.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
)

var (
	kept [][]byte
	sink []byte
)

func block(size int) []byte { return make([]byte, size) }

//go:noinline
func keep(count, size int) {
	for i := 0; i < count; i++ {
		kept = append(kept, block(size))
	}
}

//go:noinline
func loadPrices() { keep(200, 100000) }

//go:noinline
func cacheOrders() { keep(20000, 1000) }

//go:noinline
func churn() {
	for i := 0; i < 2000; i++ {
		sink = block(100000)
	}
}

func main() {
	loadPrices()
	runtime.GC()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		cacheOrders()
		churn()
		runtime.GC()
		file, err := os.Create(lines.Text())
		if err != nil || pprof.WriteHeapProfile(file) != nil || file.Close() != nil {
			log.Fatal("cannot write the profile")
		}
		fmt.Println("written")
	}
}
