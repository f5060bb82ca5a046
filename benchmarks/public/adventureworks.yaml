# The truth below is model-labelled, from the documentation and the rows.
field: purchasing
language: English
source:
  repository: https://github.com/microsoft/sql-server-samples
  commit: 481085dc95720244a359f1311afd6003e0bcc09c
  path: samples/databases/adventure-works/oltp-install-script/
  credit: Microsoft. Fictional
  licence: MIT
  changes: The 23 tables below were loaded into SQLite, with the keys that the install script declares among
    them.
file: adventureworks.sqlite
notes: |
  Every table has a ModifiedDate, which in the look-up tables is the day of an import. An order's DueDate is
  known in advance.
tables:
  BusinessEntity:
    clock: [static]
    primary_key: [BusinessEntityID]
    either: [ModifiedDate]
  Password:
    clock: [static, ModifiedDate]
    primary_key: [BusinessEntityID]
    secrets: [PasswordHash, PasswordSalt]
    either: [ModifiedDate]
  EmailAddress:
    clock: [static, ModifiedDate]
    primary_key: [BusinessEntityID, EmailAddressID]
    secrets: [EmailAddress]
    either: [ModifiedDate]
  PersonPhone:
    clock: [static, ModifiedDate]
    primary_key: [BusinessEntityID, PhoneNumber, PhoneNumberTypeID]
    links: {PhoneNumberTypeID: PhoneNumberType}
    secrets: [PhoneNumber]
    either: [ModifiedDate]
  PhoneNumberType:
    clock: [static]
    primary_key: [PhoneNumberTypeID]
    either: [ModifiedDate]
  Employee:
    clock: [HireDate]
    primary_key: [BusinessEntityID]
    late: [VacationHours, SickLeaveHours, CurrentFlag]
    secrets: [NationalIDNumber, LoginID]
    either: [JobTitle, MaritalStatus, OrganizationNode, OrganizationLevel, SalariedFlag, ModifiedDate]
  Department:
    clock: [static]
    primary_key: [DepartmentID]
    either: [ModifiedDate]
  Shift:
    clock: [static]
    primary_key: [ShiftID]
    either: [ModifiedDate]
  EmployeeDepartmentHistory:
    clock: [StartDate]
    primary_key: [BusinessEntityID, StartDate, DepartmentID, ShiftID]
    links: {ShiftID: Shift, BusinessEntityID: Employee, DepartmentID: Department}
    late: [EndDate]
    either: [ModifiedDate]
  EmployeePayHistory:
    clock: [RateChangeDate]
    primary_key: [BusinessEntityID, RateChangeDate]
    links: {BusinessEntityID: Employee}
    either: [ModifiedDate]
  Vendor:
    clock: [static]
    primary_key: [BusinessEntityID]
    links: {BusinessEntityID: BusinessEntity}
    late: [ActiveFlag]
    either: [CreditRating, PreferredVendorStatus, AccountNumber, PurchasingWebServiceURL, ModifiedDate]
  ProductVendor:
    clock: [static, ModifiedDate]
    primary_key: [ProductID, BusinessEntityID]
    links: {BusinessEntityID: Vendor, UnitMeasureCode: UnitMeasure, ProductID: Product}
    late: [LastReceiptCost, LastReceiptDate, OnOrderQty]
    either: [AverageLeadTime, StandardPrice, ModifiedDate]
  ShipMethod:
    clock: [static]
    primary_key: [ShipMethodID]
    either: [ModifiedDate]
  PurchaseOrderHeader:
    clock: [OrderDate]
    primary_key: [PurchaseOrderID]
    links: {ShipMethodID: ShipMethod, VendorID: Vendor, EmployeeID: Employee}
    late: [RevisionNumber, Status]
    either: [ShipDate, ModifiedDate]
  PurchaseOrderDetail:
    clock: ['@PurchaseOrderID']
    primary_key: [PurchaseOrderID, PurchaseOrderDetailID]
    links: {PurchaseOrderID: PurchaseOrderHeader, ProductID: Product}
    late: [ReceivedQty, StockedQty]
    either: [RejectedQty, ModifiedDate]
  Product:
    clock: [static, SellStartDate]
    primary_key: [ProductID]
    links: {ProductSubcategoryID: ProductSubcategory, WeightUnitMeasureCode: UnitMeasure, SizeUnitMeasureCode: UnitMeasure}
    late: [SellEndDate]
    either: [StandardCost, ListPrice, SellStartDate, ModifiedDate]
  ProductSubcategory:
    clock: [static]
    primary_key: [ProductSubcategoryID]
    links: {ProductCategoryID: ProductCategory}
    either: [ModifiedDate]
  ProductCategory:
    clock: [static]
    primary_key: [ProductCategoryID]
    either: [ModifiedDate]
  ProductCostHistory:
    clock: [StartDate]
    primary_key: [ProductID, StartDate]
    links: {ProductID: Product}
    late: [EndDate]
    either: [ModifiedDate]
  ProductListPriceHistory:
    clock: [StartDate]
    primary_key: [ProductID, StartDate]
    links: {ProductID: Product}
    late: [EndDate]
    either: [ModifiedDate]
  ProductInventory:
    clock: [ModifiedDate, withheld]
    primary_key: [ProductID, LocationID]
    links: {ProductID: Product, LocationID: Location}
    either: [ModifiedDate]
  Location:
    clock: [static]
    primary_key: [LocationID]
    either: [ModifiedDate]
  UnitMeasure:
    clock: [static]
    primary_key: [UnitMeasureCode]
    either: [ModifiedDate]
optional_links:
- '*.BusinessEntityID -> BusinessEntity'
- '*.BusinessEntityID -> Password'
task:
  question: Will any of the goods on an order line be rejected?
  entity: PurchaseOrderDetail
  horizon: 14d
  sql: |
    SELECT PurchaseOrderID, PurchaseOrderDetailID, RejectedQty > 0 FROM PurchaseOrderDetail
