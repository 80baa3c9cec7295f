// An HTTP server with many idle goroutines: depot PORT IDLE BACKEND_PORT.
// It has no profiler of its own. Each request reports what it measured, in JSON.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var (
	backend string
	stock   sync.Mutex
	catalog sync.RWMutex
	ledger  sync.Mutex
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func number(r *http.Request, name string) int {
	n, _ := strconv.Atoi(r.FormValue(name))
	return n
}

func length(r *http.Request) time.Duration {
	return time.Duration(number(r, "ms")) * time.Millisecond
}

func unix(t time.Time) float64 {
	return float64(t.UnixNano()) / 1e9
}

// timed serves a request, and replies with when its work began and ended.
func timed(path string, work func(*http.Request)) {
	http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		work(r)
		json.NewEncoder(w).Encode([]float64{unix(start), unix(time.Now())})
	})
}

//go:noinline
func countStock(d time.Duration) {
	for start := time.Now(); time.Since(start) < d; {
		for i := 0; i < 100000; i++ {
		}
	}
}

//go:noinline
func askSupplier(d time.Duration) {
	reply, err := http.Get(fmt.Sprintf("http://%s/delay?ms=%d", backend, d.Milliseconds()))
	check(err)
	io.Copy(io.Discard, reply.Body)
	reply.Body.Close()
}

// askCarrier reads the reply itself, as a client of a database does.
//
//go:noinline
func askCarrier(d time.Duration) {
	conn, err := net.Dial("tcp", backend)
	check(err)
	defer conn.Close()
	fmt.Fprintf(conn, "GET /delay?ms=%d HTTP/1.0\r\n\r\n", d.Milliseconds())
	io.Copy(io.Discard, conn)
}

//go:noinline
func awaitPacker(d time.Duration) {
	done := make(chan bool)
	time.AfterFunc(d, func() { close(done) })
	<-done
}

//go:noinline
func restock(locked func(), d time.Duration) {
	stock.Lock()
	defer stock.Unlock()
	locked()
	askSupplier(d)
}

//go:noinline
func audit(locked func(), d time.Duration) {
	stock.Lock()
	defer stock.Unlock()
	locked()
	countStock(d)
}

// This holder leaves no trace of the lock on its stack.
//
//go:noinline
func tidy(locked func(), d time.Duration) {
	stock.Lock()
	locked()
	time.Sleep(d)
	stock.Unlock()
}

//go:noinline
func reprint(locked func(), d time.Duration) {
	catalog.Lock()
	defer catalog.Unlock()
	locked()
	time.Sleep(d)
}

//go:noinline
func findShelf(*http.Request) {
	stock.Lock() // the line of findShelf
	defer stock.Unlock()
}

//go:noinline
func tally(r *http.Request) {
	time.Sleep(length(r))
}

//go:noinline
func findPrice(*http.Request) {
	catalog.RLock()
	defer catalog.RUnlock()
}

// holding sends its headers once it has the lock.
func holding(path string, hold func(func(), time.Duration)) {
	http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		hold(w.(http.Flusher).Flush, length(r))
	})
}

//go:noinline
func book(hold time.Duration) time.Duration {
	start := time.Now()
	ledger.Lock()
	waited := time.Since(start)
	time.Sleep(hold)
	ledger.Unlock()
	return waited
}

// contend has goroutines take one lock in turn, and replies with the seconds that they waited.
func contend(w http.ResponseWriter, r *http.Request) {
	var all sync.WaitGroup
	var waited int64
	end := time.Now().Add(length(r))
	hold := time.Duration(number(r, "hold_us")) * time.Microsecond
	for n := number(r, "n"); n > 0; n-- {
		all.Add(1)
		go func() {
			defer all.Done()
			for time.Now().Before(end) {
				atomic.AddInt64(&waited, int64(book(hold)))
				time.Sleep(hold)
			}
		}()
	}
	all.Wait()
	json.NewEncoder(w).Encode(time.Duration(waited).Seconds())
}

//go:noinline
func litter(until time.Time) {
	kept := make([][]*int, 64)
	for i := 0; time.Now().Before(until); i++ {
		row := make([]*int, 4096)
		for j := range row {
			row[j] = new(int)
		}
		kept[i%len(kept)] = row
	}
}

// churn allocates faster than the collector can mark.
func churn(r *http.Request) {
	var all sync.WaitGroup
	until := time.Now().Add(length(r))
	for n := 0; n < 16; n++ {
		all.Add(1)
		go func() {
			defer all.Done()
			litter(until)
		}()
	}
	all.Wait()
}

// pauses replies with the runtime's own sum of its pauses. No other collection follows soon.
func pauses(w http.ResponseWriter, r *http.Request) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	json.NewEncoder(w).Encode(time.Duration(stats.PauseTotalNs).Seconds())
}

// streamEvents is in a request, but only waits for something to send.
func streamEvents(w http.ResponseWriter, r *http.Request) {
	ticker := time.NewTicker(length(r))
	defer ticker.Stop()
	for {
		w.Write([]byte("."))
		w.(http.Flusher).Flush()
		select {
		case <-ticker.C:
		case <-r.Context().Done():
			return
		}
	}
}

// startIdlers starts goroutines that wait for work in each of the usual ways.
func startIdlers(count int) {
	jobs, never := make(chan int), sync.NewCond(new(sync.Mutex))
	ways := []func(){
		func() { <-jobs },
		func() { time.Sleep(time.Hour) },
		func() {
			select {
			case <-jobs:
			case <-time.After(time.Hour):
			}
		},
		func() {
			never.L.Lock()
			never.Wait()
		},
		func() {
			var children sync.WaitGroup
			children.Add(1)
			children.Wait()
		},
	}
	for i := 0; i < count; i++ {
		go ways[i%len(ways)]()
	}
	go func() {
		for range time.Tick(400 * time.Millisecond) {
		}
	}()
	go func() {
		for {
			time.Sleep(330 * time.Millisecond)
		}
	}()
}

func main() {
	idle, err := strconv.Atoi(os.Args[2])
	check(err)
	backend = "127.0.0.1:" + os.Args[3]

	timed("/delay", func(r *http.Request) { time.Sleep(length(r)) })
	timed("/supplier", func(r *http.Request) { askSupplier(length(r)) })
	timed("/carrier", func(r *http.Request) { askCarrier(length(r)) })
	timed("/packer", func(r *http.Request) { awaitPacker(length(r)) })
	timed("/churn", churn)
	timed("/tally", tally)
	timed("/shelf", findShelf)
	timed("/price", findPrice)
	holding("/restock", restock)
	holding("/audit", audit)
	holding("/tidy", tidy)
	holding("/reprint", reprint)
	http.HandleFunc("/contend", contend)
	http.HandleFunc("/pauses", pauses)
	http.HandleFunc("/events", streamEvents)

	listener, err := net.Listen("tcp", "127.0.0.1:"+os.Args[1])
	check(err)
	startIdlers(idle)
	fmt.Println("ready")
	log.Fatal(http.Serve(listener, nil))
}
