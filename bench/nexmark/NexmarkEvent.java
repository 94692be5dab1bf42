// An event of any of the three kinds. A source reuses one, and it never crosses a shuffle.
public final class NexmarkEvent {
    static final int PERSON = 0;
    static final int AUCTION = 1;
    static final int BID = 2;

    public int kind;
    public long time;
    /** The person's id, the seller or the bidder. */
    public long person;
    /** The auction's id, or the auction bid on. */
    public long auction;

    public long category;
    public long expires;
    public long price;
    /** The name, the item or the channel. */
    public String text;

    public String city;
    public String state;
}
