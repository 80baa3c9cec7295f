// Scenes SCENE: C# with known stacks. It prints when it is ready.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

class Cart<T>
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public long Total(Func<int, long> price, List<T> items) => price(items.Count) + 1;
}

static class Scenes
{
    const int DelayMs = 400;

    static readonly object monitor = new();
    static readonly ReaderWriterLockSlim table = new();
    static long sink;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Spin(int rounds)
    {
        long sum = 0;
        for (int i = 0; i < rounds; i++)
            sum = sum * 31 + i;
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Doze()
    {
        Thread.Sleep(5);
        sink++;
    }

    // Once they are optimised, Total(), the lambda and Doze() keep no frame pointer.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Nested()
    {
        var cart = new Cart<string>();
        var items = new List<string>();
        var price = [MethodImpl(MethodImplOptions.NoInlining)] (int n) => Spin(n + 5_000_000) + 1;
        Console.WriteLine("ready");
        for (;;)
        {
            sink += cart.Total(price, items);
            Doze();
        }
    }

    // Its time goes to the framework's precompiled code, and to a task on the pool.
    static async Task Library()
    {
        Console.WriteLine("ready");
        for (;;)
        {
            await Task.Yield();
            for (int i = 0; i < 10_000; i++)
                sink += (i * 1.1).ToString().Length;
        }
    }

    static void Hold(Action enter, Action exit, Action take)
    {
        using var held = new ManualResetEventSlim();
        var holder = new Thread(() =>
        {
            enter();
            held.Set();
            Thread.Sleep(DelayMs);
            exit();
        });
        holder.Start();
        held.Wait();
        take();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void TakeMonitor()
    {
        lock (monitor)
            sink++;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void TakeTable()
    {
        table.EnterReadLock();
        table.ExitReadLock();
    }

#if NET9_0_OR_GREATER
    static readonly Lock plain = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void TakeLock()
    {
        lock (plain)
            sink++;
    }
#endif

    class Node
    {
        public Node Next;
    }

    static Node heap;
    static volatile bool collected;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void AllocateInAPause()
    {
        while (!collected)
        {
            GC.KeepAlive(new byte[10_000]);
            Thread.Sleep(1);
        }
    }

    static void Collect()
    {
        if (heap == null)
            for (int i = 0; i < 3_000_000; i++)
                heap = new Node { Next = heap };
        collected = false;
        var victim = new Thread(AllocateInAPause);
        victim.Start();
        Thread.Sleep(20);
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        collected = true;
        victim.Join();
    }

    // Waits that are no stalls: a timer, the pool, a condition, an event and a semaphore.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LookForWork()
    {
        var condition = new object();
        for (;;)
        {
            lock (condition)
                Monitor.Wait(condition, 250);
            new ManualResetEventSlim().Wait(250);
            new SemaphoreSlim(0).Wait(250);
            Task.Delay(250).Wait();
        }
    }

    // Each line of input plants one wait.
    static void Waits()
    {
        new Thread(LookForWork) { IsBackground = true }.Start();
        Console.WriteLine("ready");
        while (Console.ReadLine() is string kind)
        {
            if (kind == "monitor")
                Hold(() => Monitor.Enter(monitor), () => Monitor.Exit(monitor), TakeMonitor);
            if (kind == "ReaderWriterLockSlim")
                Hold(table.EnterWriteLock, table.ExitWriteLock, TakeTable);
#if NET9_0_OR_GREATER
            if (kind == "Lock")
                Hold(plain.Enter, plain.Exit, TakeLock);
#endif
            if (kind == "gc")
                Collect();
            Console.WriteLine("done");
        }
    }

    static void Main(string[] arguments)
    {
        if (arguments[0] == "nested")
            Nested();
        if (arguments[0] == "library")
            Library().Wait();
        Waits();
    }
}
