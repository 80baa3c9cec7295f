// A line server in Go: dispatch PORT. Its requests share one mutex, beside 10,000 idle goroutines.
package main

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"os"
	"sync"
	"time"
)

var routes sync.Mutex

func now() float64 {
	return float64(time.Now().UnixNano()) / 1e9
}

//go:noinline
func planRoutes(length time.Duration) {
	time.Sleep(length)
}

//go:noinline
func replan(conn net.Conn, length time.Duration) {
	routes.Lock()
	defer routes.Unlock()
	fmt.Fprintln(conn, "started", 0) // A goroutine has no thread of its own.
	planRoutes(length)
}

//go:noinline
func findRoute() {
	routes.Lock()
	defer routes.Unlock()
}

func serve(conn net.Conn) {
	defer conn.Close()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		var command string
		var ms time.Duration
		fmt.Sscan(lines.Text(), &command, &ms)
		start := now()
		if command == "replan" {
			replan(conn, ms*time.Millisecond)
		} else if command == "route" {
			findRoute()
		}
		fmt.Fprintf(conn, "%.6f %.6f\n", start, now())
	}
}

func awaitParcels(parcels chan int) {
	for range parcels {
	}
}

func main() {
	parcels := make(chan int)
	for i := 0; i < 10000; i++ {
		go awaitParcels(parcels)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	for err == nil {
		var conn net.Conn
		if conn, err = listener.Accept(); err == nil {
			go serve(conn)
		}
	}
	log.Fatal(err)
}
