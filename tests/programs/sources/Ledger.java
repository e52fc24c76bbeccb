// javac -g:none Ledger.java
package org.example.books;

import java.util.function.IntUnaryOperator;

public class Ledger extends Thread {
    static int pick(int n) {
        switch (n) { case 0: return 40; case 1: return -7; case 2: return 305419896; case 3: return 3; }
        switch (n) { case 100: return 3000; case 9000: n += 1000; }
        return n;
    }

    long total(int n) {
        setName("org.example.books.Ledger");
        IntUnaryOperator twice = x -> pick(x) * 2;
        System.out.println("entry " + n + " of the ledger");
        return twice.applyAsInt(n) + 1099511627776L;
    }
}
