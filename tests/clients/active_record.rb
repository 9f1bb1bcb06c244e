# Active Record, through its PostgreSQL adapter. It finds the cluster by libpq's variables.
require "active_record"

ActiveRecord::Base.establish_connection(adapter: "postgresql", schema_search_path: "shop")

class Customer < ActiveRecord::Base
  has_many :orders
end

class Order < ActiveRecord::Base
  belongs_to :customer
end

class Kind < ActiveRecord::Base
end

def expect(expected, actual)
  raise "expected #{expected.inspect}, got #{actual.inspect}" unless expected == actual
end

def expect_error(kind)
  yield
  raise "expected #{kind}"
rescue kind
end

connection = ActiveRecord::Base.connection
expect %w[customers kinds orders], connection.tables.sort
expect %w[big_orders endless names], connection.views.sort
expect %i[integer integer decimal datetime], Order.columns.map(&:type)
expect ["id", "With tax"], [Order.primary_key, Order.columns_hash["total"].comment]
expect [%w[customer_id customers]], connection.foreign_keys("orders").map { |key| [key.column, key.to_table] }
expect [%w[email]], connection.indexes("customers").map(&:columns)

customer = Customer.find_by!(name: "O'Brien")
expect [BigDecimal("3.25"), BigDecimal("12.5")], customer.orders.order(:total).map(&:total)
expect "Zoë", Order.where("total > ?", 20).first.customer.name
expect [2, 1], Customer.includes(:orders).order(:id).map { |each| each.orders.size }
expect [2, 1], Customer.eager_load(:orders).order(:id).map { |each| each.orders.size }
expect({ true => BigDecimal("15.75"), false => 40 }, Order.joins(:customer).group(:active).sum(:total))
expect 3, Order.find_each(batch_size: 2).count

values = {
  flag: true, small: -7, medium: 2_147_483_647, big: 2**62, exact: BigDecimal("-1234567890123456.7891"), single: 1.5,
  wide: 0.1, code: "abc", words: "it's a \\ in Zoë", on_day: Date.new(1999, 12, 31),
  at_time: Time.utc(2000, 1, 1, 23, 59, 58), moment: Time.utc(2025, 3, 12, 14, 5, 9, 250_000),
  instant: Time.utc(1969, 7, 20, 20, 17, 40)
}
Kind.transaction do
  Kind.create!(values)
  expect values, Kind.take.attributes.symbolize_keys.slice(*values.keys)
  raise ActiveRecord::Rollback
end
expect 0, Kind.count

expect_error(ActiveRecord::StatementInvalid) { Order.where(missing: 1).load }

raw = connection.raw_connection
canceller = Thread.new { loop { sleep 0.5 and raw.cancel } }
expect_error(ActiveRecord::QueryCanceled) { connection.select_value("SELECT count(*) FROM endless") }
canceller.kill.join
